// Lays A and then B out as SIDE × SIDE fragments of FP16, padded with zeros; 32 items take a row.
// LOADS
@group(0) @binding(2) var<storage, read_write> packed: array<vec2u>;

fn load(row: u32, k: u32) -> vec4f {
  if (row < ROWS_A) { return load_a(row, k); }
  return load_b(row - ROWS_A, k);
}

@compute @workgroup_size(256)
fn pack(@builtin(workgroup_id) id: vec3u, @builtin(num_workgroups) grid: vec3u,
        @builtin(local_invocation_index) item: u32) {
  let row = (id.x + id.y * grid.x) * 8u + item / 32u;
  let first = item % 32u * 4u;
  if (row >= ROWS_A + ROWS_B) { return; }
  for (var start = 0u; start < STEPS * SIDE; start += 128u) {
    let k = start + first;
    if (k < STEPS * SIDE) {
      let value = load(row, k);
      let fragment = row / SIDE * STEPS + k / SIDE;
      let at = ((fragment * SIDE + row % SIDE) * SIDE + k % SIDE) / 4u;
      packed[at] = vec2u(pack2x16float(value.xy), pack2x16float(value.zw));
    }
  }
}
