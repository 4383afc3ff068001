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
const PITCH = QUADS + 1u;  // so that neighbouring rows lie in different banks
const LOADS_A = TILE_M * QUADS / ITEMS;
const LOADS_B = TILE_N * QUADS / ITEMS;
const SLABS = (K + DEPTH * SPLIT - 1u) / (DEPTH * SPLIT);

var<workgroup> slab_a: array<vec4f, TILE_M * PITCH>;
var<workgroup> slab_b: array<vec4f, TILE_N * PITCH>;

@compute @workgroup_size(ITEMS)
fn gemm(@builtin(workgroup_id) id: vec3u, @builtin(num_workgroups) grid: vec3u,
        @builtin(local_invocation_index) item: u32) {
  let group = id.x + id.y * grid.x;
  if (group >= GROUPS) { return; }
  let tiles_n = (N + TILE_N - 1u) / TILE_N;
  let part = group % SPLIT;
  let top = group / SPLIT / tiles_n * TILE_M;
  let left = group / SPLIT % tiles_n * TILE_N;
  let y = item / ACROSS;
  let x = item % ACROSS;

  var sums: array<f32, ITEM_M * ITEM_N>;
  var next_a: array<vec4f, LOADS_A>;
  var next_b: array<vec4f, LOADS_B>;
  for (var slab = 0u; slab <= SLABS; slab++) {
    if (slab < SLABS) {
      let k = (part * SLABS + slab) * DEPTH + item % QUADS * 4u;
      for (var l = 0u; l < LOADS_A; l++) { next_a[l] = load_a(top + (item + l * ITEMS) / QUADS, k); }
      for (var l = 0u; l < LOADS_B; l++) { next_b[l] = load_b(left + (item + l * ITEMS) / QUADS, k); }
    }
    if (slab > 0u) {
      for (var quad = 0u; quad < QUADS; quad++) {
        var of_b: array<vec4f, ITEM_N>;
        for (var j = 0u; j < ITEM_N; j++) { of_b[j] = slab_b[(x + j * ACROSS) * PITCH + quad]; }
        for (var i = 0u; i < ITEM_M; i++) {
          let p = slab_a[(y + i * DOWN) * PITCH + quad];
          for (var j = 0u; j < ITEM_N; j++) {
            let q = of_b[j];
            let at = i * ITEM_N + j;
            sums[at] = fma(p.w, q.w, fma(p.z, q.z, fma(p.y, q.y, fma(p.x, q.x, sums[at]))));
          }
        }
      }
    }
    if (slab == SLABS) { break; }
    workgroupBarrier();
    for (var l = 0u; l < LOADS_A; l++) { slab_a[(item + l * ITEMS) / QUADS * PITCH + item % QUADS] = next_a[l]; }
    for (var l = 0u; l < LOADS_B; l++) { slab_b[(item + l * ITEMS) / QUADS * PITCH + item % QUADS] = next_b[l]; }
    workgroupBarrier();
  }

  for (var i = 0u; i < ITEM_M; i++) {
    for (var j = 0u; j < ITEM_N; j++) {
      let row = top + y + i * DOWN;
      let column = left + x + j * ACROSS;
      if (row < M && column < N) { c[(part * M + row) * N + column] = sums[i * ITEM_N + j]; }
    }
  }
}

@compute @workgroup_size(64)
fn add_up(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) grid: vec3u) {
  let at = id.x + id.y * grid.x * 64u;
  if (at >= M * N) { return; }
  var sum = 0.0;
  for (var part = 0u; part < SPLIT; part++) { sum += c[part * M * N + at]; }
  result[at] = sum;
}
