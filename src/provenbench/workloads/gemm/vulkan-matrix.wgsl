// Multiplies the operands that vulkan-pack.wgsl packed, with cooperative matrices. Each subgroup of
// LANES items holds FRAGMENTS_M × FRAGMENTS_N fragments of C. A line with a dollar sign is a
// template: see vulkan.py.
enable f16;
enable wgpu_cooperative_matrix;

@group(0) @binding(0) var<storage, read> packed: array<f16>;
@group(0) @binding(1) var<storage, read_write> c: array<f32>;

const AREA = SIDE * SIDE;
const STRIP = STEPS * AREA;  // the fragments of SIDE rows
const WIDTH = FRAGMENTS_N * SIDE;
var<workgroup> staged: array<f32, WARPS_M * WARPS_N * SIDE * WIDTH>;

fn write_rows(warp: u32, lane: u32, top: u32, left: u32) {
  workgroupBarrier();
  for (var n = 0u; n < SIDE * WIDTH / LANES; n++) {
    let at = n * LANES + lane;
    let row = top + at / WIDTH;
    let column = left + at % WIDTH;
    if (row < M && column < N) {
      c[row * N + column] = staged[warp * SIDE * WIDTH + at];
    }
  }
  workgroupBarrier();
}

@compute @workgroup_size(LANES * WARPS_M * WARPS_N)
fn gemm(@builtin(workgroup_id) id: vec3u, @builtin(num_workgroups) grid: vec3u,
        @builtin(local_invocation_index) item: u32) {
  let group = id.x + id.y * grid.x;
  if (group >= GROUPS) { return; }
  let warp = item / LANES;
  let tiles_n = ROWS_B / (WIDTH * WARPS_N);
  let down = (group / tiles_n * WARPS_M + warp / WARPS_N) * FRAGMENTS_M;
  let across = (group % tiles_n * WARPS_N + warp % WARPS_N) * FRAGMENTS_N;

  var zero: coop_mat$SIDEx$SIDE<f32, C>;
  var sum$i_$j = zero;
  for (var step = 0u; step < STEPS; step++) {
    let a_offset = down * STRIP + step * AREA;
    let b_offset = (ROWS_A / SIDE + across) * STRIP + step * AREA;
    let a$i = coopLoadT<coop_mat$SIDEx$SIDE<f16, A>>(&packed[a_offset + $iu * STRIP], SIDE);
    let b$j = coopLoad<coop_mat$SIDEx$SIDE<f16, B>>(&packed[b_offset + $ju * STRIP], SIDE);
    sum$i_$j = coopMultiplyAdd(a$i, b$j, sum$i_$j);
  }

  for (var i = 0u; i < FRAGMENTS_M; i++) {
    if (i == $iu) { coopStoreT(sum$i_$j, &staged[warp * SIDE * WIDTH + $ju * SIDE], WIDTH); }
    write_rows(warp, item % LANES, (down + i) * SIDE, across * SIDE);
  }
}
