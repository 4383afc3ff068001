// For K up to 64, where latency dominates: a work-group loads its 8 × 32 tile's operands at once.
// LOADS
@group(0) @binding(2) var<storage, read_write> c: array<f32>;

const QUADS = (K + 3u) / 4u;
const PITCH = QUADS | 1u;  // so that neighbouring rows lie in different banks
var<workgroup> rows: array<vec4f, 40u * PITCH>;

@compute @workgroup_size(128)
fn gemm(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) item: u32) {
  let top = id.x / ((N + 31u) / 32u) * 8u;
  let left = id.x % ((N + 31u) / 32u) * 32u;
  let a_quad = load_a(top + item / QUADS, item % QUADS * 4u);
  let b_quad$e = load_b(left + (item + $eu * 128u) / QUADS, select(K, (item + $eu * 128u) % QUADS * 4u, $eu * 4u < QUADS));
  if (item < 8u * QUADS) { rows[(32u + item / QUADS) * PITCH + item % QUADS] = a_quad; }
  if (item + $eu * 128u < 32u * QUADS) { rows[(item + $eu * 128u) / QUADS * PITCH + (item + $eu * 128u) % QUADS] = b_quad$e; }
  workgroupBarrier();

  var sums: array<vec4f, 2>;
  for (var quad = 0u; quad < QUADS; quad++) {
    let column = rows[item % 32u * PITCH + quad];
    for (var i = 0u; i < 2u; i++) { sums[i] += rows[(32u + item / 32u * 2u + i) * PITCH + quad] * column; }
  }
  for (var i = 0u; i < 2u; i++) {
    let row = top + item / 32u * 2u + i;
    if (row < M && left + item % 32u < N) { c[row * N + left + item % 32u] = dot(sums[i], vec4f(1.0)); }
  }
}
