// For Hopper (H100, H200). One group stays on each compute unit, and takes TILE_M × TILE_N tiles of C
// in turn. One of its items has the copy engine fill a ring of STAGES slices of A and B, each
// ROW_BYTES deep. Each of the other warps multiplies 16 rows of the tile, and stores them.
// FP32 comes from hopper-pack.cl, as two FP16 parts.
#include "real.h"
#include "row-scale.h"
#include "../matrix_units/wgmma.h"

#define WARPS (TILE_M / 16)          // that multiply
#define ITEMS (32 * WARPS + 128)     // registers change hands by warpgroups, so the loader is in one too
#define WARP ((int)get_local_id(0) / 32)
#define LANE ((int)(get_local_id(0) % 32))
#define SUMS (TILE_N / 2)            // in each lane
#if PRECISION_FP32
#define PARTS 2
#else
#define PARTS 1
#endif
#define A_BYTES (TILE_M * ROW_BYTES)
#define B_BYTES (TILE_N * ROW_BYTES)
#define STAGE_BYTES (PARTS * (A_BYTES + B_BYTES))
#define STORING_BYTES (STAGED * 2 * 16 * ROW_BYTES)  // for each warp

#include "hopper-copies.h"
#include "hopper-products.h"
#include "hopper-results.h"

enum { MAP_A, MAP_B, MAP_C };

// Return the top row and left column of a tile. Groups go down a band of tiles and then across, so
// that those running at one time share their rows of A and B in the cache.
#define BAND 16
INLINE int2 corner_of(int tile, int down, int across) {
  const int first = tile / (BAND * across) * BAND, height = min(BAND, down - first);
  const int within = tile - first * across;
  return (int2)((first + within % height) * TILE_M, within / height * TILE_N);
}

INLINE void load_tile(Ring *ring, global const TensorMap *maps, int2 corner, int slices) {
  for (int slice = 0; slice < slices; slice++) {
    local uchar *a = stage_to_fill(ring), *b = a + PARTS * A_BYTES;
    const uint full = FULL(ring, advance(ring));
    UNROLL for (int part = 0; part < PARTS; part++) {
      load_box(a + part * A_BYTES, maps + MAP_A, PARTS * slice + part, corner.x, full);
      load_box(b + part * B_BYTES, maps + MAP_B, PARTS * slice + part, corner.y, full);
    }
  }
}

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void gemm(
    const int m, const int n, const int k, global const STORED *restrict a, global const STORED *restrict b,
    global REAL *restrict c, global const TensorMap *maps, global const RowScale *restrict scales) {
  EXIT_UNLESS_PATCHED();
  local uchar memory[1024 + STAGES * STAGE_BYTES + WARPS * STORING_BYTES];
  local ulong barriers[2 * STAGES];
  Ring ring = {ALIGNED_1024(memory), address_of(barriers), 0, 0};
  const int depth = ROW_BYTES * PARTS / sizeof(STORED), slices = (k + depth - 1) / depth;
  const int down = (m + TILE_M - 1) / TILE_M, across = (n + TILE_N - 1) / TILE_N;
#define EACH_TILE for (int tile = get_group_id(0); tile < down * across; tile += get_num_groups(0))

  if (get_local_id(0) == 0) set_up(&ring);
  if (get_local_id(0) == 32 * WARPS)
    for (int map = MAP_A; map <= MAP_B + STAGED; map++) acquire_map(maps + map);
  barrier(CLK_LOCAL_MEM_FENCE);

  if (WARP >= WARPS) {
    if (WARPS > 4) HOPPER_DO("setmaxnreg.dec.sync.aligned.u32 40;");
    if (get_local_id(0) == 32 * WARPS) EACH_TILE load_tile(&ring, maps, corner_of(tile, down, across), slices);
  } else {
    if (WARPS > 4) HOPPER_DO("setmaxnreg.inc.sync.aligned.u32 232;");
    EACH_TILE {
      const int2 corner = corner_of(tile, down, across);
      const int top = corner.x + 16 * WARP, left = corner.y;
      REAL sums[SUMS];
      UNROLL for (int i = 0; i < SUMS; i++) sums[i] = 0;
      multiply(sums, &ring, slices);
#if PRECISION_FP32
      uint doubtful = unscale(sums, scales, m, n, top, left);
#endif
#if STAGED
      store_staged(sums, maps + MAP_C, ring.stages + STAGES * STAGE_BYTES + WARP * STORING_BYTES, top, left);
#else
      store_directly(sums, c, m, n, top, left);
#endif
#if PRECISION_FP32
      if (doubtful) await_stores();
      for (int pair = 0; doubtful; pair++, doubtful >>= 1)
        if (doubtful & 1) redo_block(a, b, c, m, n, k, top + pair % 2 * 8, left + pair / 2 * 8);
#endif
    }
    await_stores();
  }
}
