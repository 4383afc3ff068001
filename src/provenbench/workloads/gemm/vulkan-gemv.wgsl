// The product where M is 1. A work-group computes the dot product of A and one row of B.
// LOADS
@group(0) @binding(2) var<storage, read_write> c: array<f32>;
var<workgroup> sums: array<f32, ITEMS>;

@compute @workgroup_size(ITEMS)
fn gemm(@builtin(workgroup_id) id: vec3u, @builtin(num_workgroups) grid: vec3u,
        @builtin(local_invocation_index) item: u32) {
  let row = id.x + id.y * grid.x;
  var sum = vec4f();
  for (var start = 0u; start < K; start += 16u * ITEMS) {
    for (var i = 0u; i < 4u; i++) {
      let k = start + 4u * (item + i * ITEMS);
      sum += load_a(0u, k) * load_b(row, k);
    }
  }
  sums[item] = sum.x + sum.y + sum.z + sum.w;
  for (var stride = ITEMS / 2u; stride > 0u; stride /= 2u) {
    workgroupBarrier();
    if (item < stride) { sums[item] += sums[item + stride]; }
  }
  if (item == 0u && row < N) { c[row] = sums[0]; }
}
