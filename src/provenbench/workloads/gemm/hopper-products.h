// `multiply` consumes `slices` stages of the pipeline, and accumulates their products in a warp's
// 16 rows of sums. A stage holds A's parts and then B's parts.
#define WARPGROUP_ROWS (WARP / 4 * 64 * ROW_BYTES)

#if PRECISION_FP32
// Computes high·low + low·high + high·high, since low·low is under 2⁻²² of the product. Tensor
// cores truncate as they add, a bias that would grow with K. So each slice starts from zero, and is
// added to the sums with ordinary rounding.
INLINE void multiply(float *sums, Pipeline *pipeline, int slices) {
  float partial[SUMS];
  UNROLL for (int i = 0; i < SUMS; i++) partial[i] = 0;
  for (int slice = 0; slice < slices; slice++) {
    local const uchar *stage = consumer_wait(pipeline), *a = stage + WARPGROUP_ROWS, *b = stage + 2 * A_BYTES;
    WGMMA_FENCE(partial);
    issue_wgmma(partial, a, b + B_BYTES, 0);
    issue_wgmma(partial, a + A_BYTES, b, 1);
    issue_wgmma(partial, a, b, 1);
    WGMMA_COMMIT();
    WGMMA_WAIT(partial, 0);
    release(pipeline, advance(pipeline));
    UNROLL for (int i = 0; i < SUMS; i++) sums[i] += partial[i];
  }
}

#elif PRECISION_FP64
// FP64 has `mma` but no `wgmma`. A sum may take K in any order, so lane 4g + t reads chunks 2t and
// 2t + 1 of its rows, which keeps neighbouring rows in different banks.
#include "../matrix_units/mma.h"
INLINE uint4 chunk_of(local const uchar *first, int row) {
  ulong x, y;
  HOPPER("ld.shared.v2.b64 {%0, %1}, [%2];", : "=l"(x), "=l"(y) : "r"(shared_address(first + row * ROW_BYTES)));
  return as_uint4((ulong2)(x, y));
}

INLINE void multiply(double *sums, Pipeline *pipeline, int slices) {
  for (int slice = 0; slice < slices; slice++) {
    local const uchar *stage = consumer_wait(pipeline);
    UNROLL for (int step = 0; step < 2; step++) {
      local const uchar *lane_chunk = stage + SWIZZLED(LANE / 4, 2 * (LANE % 4) + step);
      const uint4 upper = chunk_of(lane_chunk, 16 * WARP), lower = chunk_of(lane_chunk, 16 * WARP + 8);
      UNROLL for (int j = 0; j < TILE_N / 8; j++) {
        const uint4 b = chunk_of(lane_chunk, TILE_M + 8 * j);
        TWO_MMAS((sums + 4 * j), upper, lower, b);
      }
    }
    // Without the fence, the release can overtake reads that queue behind other warps' stores to C.
    HOPPER_DO("fence.proxy.async.shared::cta;");
    SYNC_WARP();
    release(pipeline, advance(pipeline));
  }
}

#else
// Each slice's `wgmma` runs while the next slice's is issued.
INLINE void multiply(float *sums, Pipeline *pipeline, int slices) {
  int previous = 0;
  for (int slice = 0; slice < slices; slice++) {
    local const uchar *stage = consumer_wait(pipeline);
    WGMMA_FENCE(sums);
    issue_wgmma(sums, stage + WARPGROUP_ROWS, stage + A_BYTES, 1);
    WGMMA_COMMIT();
    WGMMA_WAIT(sums, 1);
    if (slice) release(pipeline, previous);
    previous = advance(pipeline);
  }
  WGMMA_WAIT(sums, 0);
  release(pipeline, previous);
}
#endif
