// `multiply` takes `slices` stages from the ring, and adds their products to a warp's 16 rows of sums.
// A stage holds A's parts and then B's.
#define WARPGROUP_ROWS (WARP / 4 * 64 * ROW_BYTES)

#if PRECISION_FP32
// high·low + low·high + high·high; low·low is under 2⁻²² of the product. The units truncate as they
// add, a bias that would grow with K. So each slice starts from zero, and a rounding addition joins it.
INLINE void multiply(float *sums, Ring *ring, int slices) {
  float fresh[SUMS];
  UNROLL for (int i = 0; i < SUMS; i++) fresh[i] = 0;
  for (int slice = 0; slice < slices; slice++) {
    local const uchar *stage = filled_stage(ring), *a = stage + WARPGROUP_ROWS, *b = stage + 2 * A_BYTES;
    OPEN_PRODUCTS(fresh);
    start_product(fresh, a, b + B_BYTES, 0);
    start_product(fresh, a + A_BYTES, b, 1);
    start_product(fresh, a, b, 1);
    CLOSE_PRODUCTS();
    AWAIT_PRODUCTS(fresh, 0);
    release(ring, advance(ring));
    UNROLL for (int i = 0; i < SUMS; i++) sums[i] += fresh[i];
  }
}

#elif PRECISION_FP64
// FP64 has only the warp's instruction. A sum may take K in any order, so lane 4g + t reads chunks 2t
// and 2t + 1 of its rows, which keeps neighbouring rows in different banks.
#include "../matrix_units/mma.h"
INLINE uint4 chunk_of(local const uchar *first, int row) {
  ulong x, y;
  HOPPER("ld.shared.v2.b64 {%0, %1}, [%2];", : "=l"(x), "=l"(y) : "r"(address_of(first + row * ROW_BYTES)));
  return as_uint4((ulong2)(x, y));
}

INLINE void multiply(double *sums, Ring *ring, int slices) {
  for (int slice = 0; slice < slices; slice++) {
    local const uchar *stage = filled_stage(ring);
    UNROLL for (int step = 0; step < 2; step++) {
      local const uchar *own = stage + SWIZZLED(LANE / 4, 2 * (LANE % 4) + step);
      const uint4 upper = chunk_of(own, 16 * WARP), lower = chunk_of(own, 16 * WARP + 8);
      UNROLL for (int j = 0; j < TILE_N / 8; j++) {
        const uint4 b = chunk_of(own, TILE_M + 8 * j);
        TWO_PRODUCTS((sums + 4 * j), upper, lower, b);
      }
    }
    // Without the fence, the release can overtake reads that queue behind other warps' stores to C.
    HOPPER_DO("fence.proxy.async.shared::cta;");
    SYNC_WARP();
    release(ring, advance(ring));
  }
}

#else
// One slice's products run while the next one's are started.
INLINE void multiply(float *sums, Ring *ring, int slices) {
  int before = 0;
  for (int slice = 0; slice < slices; slice++) {
    local const uchar *stage = filled_stage(ring);
    OPEN_PRODUCTS(sums);
    start_product(sums, stage + WARPGROUP_ROWS, stage + A_BYTES, 1);
    CLOSE_PRODUCTS();
    AWAIT_PRODUCTS(sums, 1);
    if (slice) release(ring, before);
    before = advance(ring);
  }
  AWAIT_PRODUCTS(sums, 0);
  release(ring, before);
}
#endif
