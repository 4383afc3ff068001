// The product for GPUs where M is 1. A group of ITEMS (a power of two) reads ROWS rows of B.
#include "real.h"
#include "split-k.h"

GEMM(ITEMS) {
  local REAL sums[ROWS][ITEMS];
  const int item = get_local_id(0), first = get_group_id(0) / SPLIT * ROWS;
  const int part = get_group_id(0) % SPLIT, start = part * K_PER_SPLIT(k, 4);
  const int end = min(k, start + K_PER_SPLIT(k, 4));
  global const STORED *row[ROWS];
  REAL sum[ROWS];
  UNROLL for (int r = 0; r < ROWS; r++) {
    row[r] = b + (size_t)min(first + r, n - 1) * k;
    sum[r] = 0;
  }
#if ALIGNED
  _Pragma("unroll 4") for (int p = start + 4 * item; p < end; p += 4 * ITEMS) {
    const VECTOR(4) x = READ_ALIGNED_4(a + p);
    UNROLL for (int r = 0; r < ROWS; r++) sum[r] += dot(x, READ_ALIGNED_4(row[r] + p));
  }
#else
  _Pragma("unroll 8") for (int p = start + item; p < end; p += ITEMS)
    UNROLL for (int r = 0; r < ROWS; r++) sum[r] += READ(a + p) * READ(row[r] + p);
#endif
  UNROLL for (int r = 0; r < ROWS; r++) sums[r][item] = sum[r];
  for (int stride = ITEMS / 2; stride; stride /= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (item < stride) UNROLL for (int r = 0; r < ROWS; r++) sums[r][item] += sums[r][item + stride];
  }
  if (!item)
    for (int r = 0; r < ROWS && first + r < n; r++) c[(size_t)part * n + first + r] = sums[r][0];
}
