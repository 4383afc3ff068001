// The product for CPUs where M is 1. One work-item streams BLOCK_N rows of B, ROWS at a time.
#include "real.h"

typedef VECTOR(LANES) vec;

GEMM(1) {
  const int first = get_group_id(0) * BLOCK_N, last = min(first + BLOCK_N, n);
  const int vector_end = k - k % LANES;
  // The rows of one iteration lie far apart, so each row continues a sequential stream of reads.
  const int row_step = (last - first + ROWS - 1) / ROWS;
  for (int j = first; j < first + row_step; j++) {
    global const STORED *row[ROWS];
    vec sums[ROWS];
    UNROLL for (int r = 0; r < ROWS; r++) {
      row[r] = b + (size_t)min(j + r * row_step, last - 1) * k;
      sums[r] = 0;
    }
    for (long p = 0; p < vector_end; p += LANES) {
      // The hardware's prefetcher stops at the end of each page.
      UNROLL for (int r = 0; r < ROWS; r++) PREFETCH(row[r] + p + 1024 / sizeof(STORED));
      const vec x = READ_N(LANES, a + p);
      UNROLL for (int r = 0; r < ROWS; r++) sums[r] += x * READ_N(LANES, row[r] + p);
    }
    UNROLL for (int r = 0; r < ROWS; r++) {
      const vec lanes = sums[r];
      REAL sum = 0;
      for (int lane = 0; lane < LANES; lane++) sum += ((const REAL *)&lanes)[lane];
      for (int p = vector_end; p < k; p++) sum += READ(a + p) * READ(row[r] + p);
      if (j + r * row_step < last) c[j + r * row_step] = sum;
    }
  }
}
