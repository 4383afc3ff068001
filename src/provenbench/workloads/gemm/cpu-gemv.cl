// For CPUs, where M is 1. One work-item streams BLOCK_N rows of B, four at a time.
#include "real.h"

#define ROWS 4
typedef VECTOR(LANES) vec;

GEMM(1) {
  const int first = get_group_id(0) * BLOCK_N, last = min(first + BLOCK_N, n);
  const int whole = k - k % LANES;
  for (int j = first; j < last; j += ROWS) {
    global const REAL *row[ROWS];
    vec sums[ROWS];
    UNROLL for (int r = 0; r < ROWS; r++) {
      row[r] = b + (size_t)min(j + r, n - 1) * k;
      sums[r] = 0;
    }
    for (long p = 0; p < whole; p += LANES) {
      const vec x = VLOAD(LANES)(0, a + p);
      UNROLL for (int r = 0; r < ROWS; r++) sums[r] += x * VLOAD(LANES)(0, row[r] + p);
    }
    UNROLL for (int r = 0; r < ROWS; r++) {
      const vec lanes = sums[r];
      REAL sum = 0;
      for (int lane = 0; lane < LANES; lane++) sum += ((const REAL *)&lanes)[lane];
      for (int p = whole; p < k; p++) sum += a[p] * row[r][p];
      if (j + r < last) c[j + r] = sum;
    }
  }
}
