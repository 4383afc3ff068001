// M = 1: a work-group sums one row of B against A.
// LOADS
@group(0) @binding(2) var<storage, read_write> c: array<f32>;
var<workgroup> sums: array<f32, ITEMS>;

@compute @workgroup_size(ITEMS)
fn gemm(@builtin(workgroup_id) id: vec3u, @builtin(num_workgroups) grid: vec3u,
        @builtin(local_invocation_index) item: u32) {
  let row = id.x + id.y * grid.x;
  var sum = vec4f();
  for (var start = 0u; start < K; start += 16u * ITEMS) {
    for (var turn = 0u; turn < 4u; turn++) {
      let k = start + 4u * (item + turn * ITEMS);
      sum += load_a(0u, k) * load_b(row, k);
    }
  }
  sums[item] = sum.x + sum.y + sum.z + sum.w;
  for (var apart = ITEMS / 2u; apart > 0u; apart /= 2u) {
    workgroupBarrier();
    if (item < apart) { sums[item] += sums[item + apart]; }
  }
  if (item == 0u && row < N) { c[row] = sums[0]; }
}
