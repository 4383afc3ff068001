// A work-group makes a TILE_M × TILE_N tile of C, and each item ITEM_M × ITEM_N of that. The next
// slab of A and B is fetched while this one is multiplied. With SPLIT over 1, `c` takes partial
// sums, and `add_up` writes the result.
// LOADS
@group(0) @binding(2) var<storage, read_write> c: array<f32>;
@group(0) @binding(3) var<storage, read_write> result: array<f32>;

const DOWN = TILE_M / ITEM_M;
const ACROSS = TILE_N / ITEM_N;
const ITEMS = DOWN * ACROSS;
const QUADS = DEPTH / 4u;
const LOADS_A = TILE_M * QUADS / ITEMS;
const LOADS_B = TILE_N * QUADS / ITEMS;
const SLABS = (K + DEPTH * SPLIT - 1u) / (DEPTH * SPLIT);
// Two slabs each, transposed. One more vector in a row spreads the stores over the banks.
const PITCH_A = TILE_M / 4u + 1u;
const PITCH_B = TILE_N / 4u + 1u;
var<workgroup> slab_a: array<vec4f, 2u * DEPTH * PITCH_A>;
var<workgroup> slab_b: array<vec4f, 2u * DEPTH * PITCH_B>;

@compute @workgroup_size(ITEMS)
fn gemm(@builtin(workgroup_id) id: vec3u, @builtin(num_workgroups) grid: vec3u,
        @builtin(local_invocation_index) item: u32) {
  let group = id.x + id.y * grid.x;
  if (group >= GROUPS) { return; }
  let tiles_n = (N + TILE_N - 1u) / TILE_N;
  let part = group % SPLIT;
  let top = group / SPLIT / tiles_n * TILE_M;
  let left = group / SPLIT % tiles_n * TILE_N;
  // 32 neighbouring items cover a 4 × 8 patch of the tile, which needs the fewest reads.
  let y = item / (4u * ACROSS) * 4u + item % 4u;
  let x = item / 4u % ACROSS;

  var sums: array<vec4f, ITEM_M * ITEM_N / 4u>;
  var next_a: array<vec4f, LOADS_A>;
  var next_b: array<vec4f, LOADS_B>;
  for (var slab = 0u; slab <= SLABS; slab++) {
    if (slab < SLABS) {
      let k = (part * SLABS + slab) * DEPTH + item % QUADS * 4u;
      for (var l = 0u; l < LOADS_A; l++) { next_a[l] = load_a(top + (item + l * ITEMS) / QUADS, k); }
      for (var l = 0u; l < LOADS_B; l++) { next_b[l] = load_b(left + (item + l * ITEMS) / QUADS, k); }
    }
    if (slab > 0u) {
      let a_offset = (slab - 1u) % 2u * DEPTH * PITCH_A + y;
      let b_offset = (slab - 1u) % 2u * DEPTH * PITCH_B + x;
      // The lines with a dollar sign are templates: see vulkan.py.
      let a$k_$i = slab_a[a_offset + $ku * PITCH_A + $iu * DOWN];
      let b$k_$j = slab_b[b_offset + $ku * PITCH_B + $ju * ACROSS];
      sums[($iu * 4u + $eu) * (ITEM_N / 4u) + $ju] = fma(vec4f(a$k_$i[$e]), b$k_$j, sums[($iu * 4u + $eu) * (ITEM_N / 4u) + $ju]);
    }
    if (slab == SLABS) { break; }
    let k = slab % 2u * DEPTH + item % QUADS * 4u;
    for (var l = 0u; l < LOADS_A; l++) {
      let row = (item + l * ITEMS) / QUADS;
      slab_a[(k + $eu) * PITCH_A + row / 4u][row % 4u] = next_a[l][$e];
    }
    for (var l = 0u; l < LOADS_B; l++) {
      let row = (item + l * ITEMS) / QUADS;
      slab_b[(k + $eu) * PITCH_B + row / 4u][row % 4u] = next_b[l][$e];
    }
    workgroupBarrier();
  }

  write(part, top + (y + $iu * DOWN) * 4u + $eu, left + (x + $ju * ACROSS) * 4u, sums[($iu * 4u + $eu) * (ITEM_N / 4u) + $ju]);
}

fn write(part: u32, row: u32, column: u32, values: vec4f) {
  if (row < M && column + $eu < N) { c[(part * M + row) * N + column + $eu] = values[$e]; }
}

@compute @workgroup_size(64)
fn add_up(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) grid: vec3u) {
  let at = id.x + id.y * grid.x * 64u;
  if (at >= M * N) { return; }
  var sum = 0.0;
  for (var part = 0u; part < SPLIT; part++) { sum += c[part * M * N + at]; }
  result[at] = sum;
}
