// The persistent, warp-specialised product for Hopper (H100, H200). One group stays on each SM, and
// computes TILE_M × TILE_N tiles of C in turn. A producer thread has TMA fill a pipeline of STAGES
// slices of A and B, each ROW_BYTES deep. Each consumer warp multiplies 16 rows of the tile, and
// stores them. FP32 arrives from hopper-pack.cl as two FP16 parts.
#include "real.h"
#include "row-scale.h"
#include "../matrix_units/wgmma.h"

#define WARPS (TILE_M / 16)          // consumer warps
#define ITEMS (32 * WARPS + 128)     // the producer gets a whole warpgroup, the unit of `setmaxnreg`
#define WARP ((int)get_local_id(0) / 32)
#define LANE ((int)(get_local_id(0) % 32))
#define SUMS (TILE_N / 2)            // accumulators in each thread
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

// Returns the top row and left column of a tile. Groups go down a band of tiles and then across, so
// that groups that run at the same time share their rows of A and B in L2.
#define BAND 16
INLINE int2 corner_of(int tile, int down, int across) {
  const int first = tile / (BAND * across) * BAND, height = min(BAND, down - first);
  const int within = tile - first * across;
  return (int2)((first + within % height) * TILE_M, within / height * TILE_N);
}

INLINE void load_tile(Pipeline *pipeline, global const TensorMap *maps, int2 corner, int slices) {
  for (int slice = 0; slice < slices; slice++) {
    local uchar *a = producer_acquire(pipeline), *b = a + PARTS * A_BYTES;
    const uint full = FULL(pipeline, advance(pipeline));
    UNROLL for (int part = 0; part < PARTS; part++) {
      tma_load(a + part * A_BYTES, maps + MAP_A, PARTS * slice + part, corner.x, full);
      tma_load(b + part * B_BYTES, maps + MAP_B, PARTS * slice + part, corner.y, full);
    }
  }
}

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void gemm(
    const int m, const int n, const int k, global const STORED *restrict a, global const STORED *restrict b,
    global REAL *restrict c, global const TensorMap *maps, global const RowScale *restrict scales) {
  EXIT_UNLESS_PATCHED();
  local uchar memory[1024 + STAGES * STAGE_BYTES + WARPS * STORING_BYTES];
  local ulong barriers[2 * STAGES];
  Pipeline pipeline = {ALIGNED_1024(memory), shared_address(barriers), 0, 0};
  const int depth = ROW_BYTES * PARTS / sizeof(STORED), slices = (k + depth - 1) / depth;
  const int down = (m + TILE_M - 1) / TILE_M, across = (n + TILE_N - 1) / TILE_N;
#define EACH_TILE for (int tile = get_group_id(0); tile < down * across; tile += get_num_groups(0))

  if (get_local_id(0) == 0) init_barriers(&pipeline);
  if (get_local_id(0) == 32 * WARPS)
    for (int map = MAP_A; map <= MAP_B + STAGED; map++) acquire_map(maps + map);
  barrier(CLK_LOCAL_MEM_FENCE);

  if (WARP >= WARPS) {
    if (WARPS > 4) HOPPER_DO("setmaxnreg.dec.sync.aligned.u32 40;");
    if (get_local_id(0) == 32 * WARPS) EACH_TILE load_tile(&pipeline, maps, corner_of(tile, down, across), slices);
  } else {
    if (WARPS > 4) HOPPER_DO("setmaxnreg.inc.sync.aligned.u32 232;");
    EACH_TILE {
      const int2 corner = corner_of(tile, down, across);
      const int top = corner.x + 16 * WARP, left = corner.y;
      REAL sums[SUMS];
      UNROLL for (int i = 0; i < SUMS; i++) sums[i] = 0;
      multiply(sums, &pipeline, slices);
#if PRECISION_FP32
      uint inexact = unscale(sums, scales, m, n, top, left);
#endif
#if STAGED
      store_staged(sums, maps + MAP_C, pipeline.stages + STAGES * STAGE_BYTES + WARP * STORING_BYTES, top, left);
#else
      store_directly(sums, c, m, n, top, left);
#endif
#if PRECISION_FP32
      if (inexact) wait_for_stores();
      for (int pair = 0; inexact; pair++, inexact >>= 1)
        if (inexact & 1) redo_block(a, b, c, m, n, k, top + pair % 2 * 8, left + pair / 2 * 8);
#endif
    }
    wait_for_stores();
  }
}
