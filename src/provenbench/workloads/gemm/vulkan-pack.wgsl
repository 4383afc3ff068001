// Lays A and then B out as SIDE × SIDE fragments of FP16, padded with zeros; 32 items take a row.
// FP32 becomes two halves, 22 bits in all, once a power of two has brought its row into range.
// LOADS
@group(0) @binding(2) var<storage, read_write> packed: array<vec2u>;
@group(0) @binding(3) var<storage, read_write> scales: array<f32>;
var<workgroup> largest: array<atomic<u32>, 8>;

fn load(row: u32, k: u32) -> vec4f {
  if (row < ROWS_A) { return load_a(row, k); }
  return load_b(row - ROWS_A, k);
}

fn narrowed(v: vec4f) -> vec2u { return vec2u(pack2x16float(v.xy), pack2x16float(v.zw)); }

@compute @workgroup_size(256)
fn pack(@builtin(workgroup_id) id: vec3u, @builtin(num_workgroups) grid: vec3u,
        @builtin(local_invocation_index) item: u32) {
  let row = (id.x + id.y * grid.x) * 8u + item / 32u;
  let first = item % 32u * 4u;
  var exponent = 0;
  if (HALVES == 2u) {
    if (item < 8u) { atomicStore(&largest[item], 0u); }  // lavapipe does not zero it
    workgroupBarrier();
    var most = vec4f();
    for (var k = 0u; k < K; k += 128u) { most = max(most, abs(load(row, k + first))); }
    atomicMax(&largest[item / 32u], bitcast<u32>(max(max(most.x, most.y), max(most.z, most.w))));
    workgroupBarrier();
    exponent = max(i32(atomicLoad(&largest[item / 32u]) >> 23u) - 127 - 14, -126);
  }
  if (row >= ROWS_A + ROWS_B) { return; }
  if (first == 0u) { scales[row] = ldexp(1.0, exponent); }
  let scale = ldexp(1.0, -exponent);
  for (var start = 0u; start < STEPS * SIDE; start += 128u) {
    let k = start + first;
    if (k < STEPS * SIDE) {
      let value = load(row, k) * scale;
      // Done on the bits, since NVIDIA's compiler drops a conversion to FP16 and back.
      let high = bitcast<vec4f>((bitcast<vec4u>(value) + 0x1000u) & vec4u(0xFFFFE000u));
      let fragment = (row / SIDE * STEPS + k / SIDE) * HALVES;
      let at = ((fragment * SIDE + row % SIDE) * SIDE + k % SIDE) / 4u;
      packed[at] = narrowed(high);
      if (HALVES == 2u) { packed[at + SIDE * SIDE / 4u] = narrowed(value - high); }
    }
  }
}
