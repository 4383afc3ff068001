// For CPUs. One work-item owns a BLOCK_M × BLOCK_N block of C. It packs B one panel at a time
// into its own stack, and runs a ROWS × COLUMNS tile of vector registers down the block.
// `+=` and `*` become fused multiply-adds; PoCL's fma() on vectors is a call.
#include "real.h"

#define ROWS 6
#define COLUMNS (2 * LANES)
typedef VECTOR(LANES) vec;

GEMM(1) {
  const int across = (n + BLOCK_N - 1) / BLOCK_N;
  const int top = get_group_id(0) / across * BLOCK_M, bottom = min(top + BLOCK_M, m);
  const int left = get_group_id(0) % across * BLOCK_N, right = min(left + BLOCK_N, n);
  vec panel[2 * DEPTH];

  for (int front = 0; front < k; front += DEPTH) {
    const int depth = min(DEPTH, k - front);
    for (int j = left; j < right; j += COLUMNS) {
      // Past an edge, the last row or column is read again and its result is not stored.
      for (int column = 0; column < COLUMNS; column++) {
        global const REAL *from = b + (size_t)min(j + column, n - 1) * k + front;
        for (int p = 0; p < depth; p++) ((REAL *)panel)[p * COLUMNS + column] = from[p];
      }

      for (int i = top; i < bottom; i += ROWS) {
        global const REAL *row[ROWS];
        vec low[ROWS], high[ROWS];
        UNROLL for (int r = 0; r < ROWS; r++) {
          row[r] = a + (size_t)min(i + r, m - 1) * k + front;
          low[r] = high[r] = 0;
        }
        _Pragma("unroll 4") for (long p = 0; p < depth; p++) {
          const vec b_low = panel[2 * p], b_high = panel[2 * p + 1];
          UNROLL for (int r = 0; r < ROWS; r++) {
            const vec x = row[r][p];
            low[r] += x * b_low;
            high[r] += x * b_high;
          }
        }
        UNROLL for (int r = 0; r < ROWS; r++) {
          if (i + r >= bottom) continue;
          global REAL *to = c + (size_t)(i + r) * n + j;
          if (j + COLUMNS <= n) {
            if (front) {
              low[r] += VLOAD(LANES)(0, to);
              high[r] += VLOAD(LANES)(1, to);
            }
            VSTORE(LANES)(low[r], 0, to);
            VSTORE(LANES)(high[r], 1, to);
          } else {
            const vec sums[2] = {low[r], high[r]};
            for (int column = 0; column < n - j; column++)
              to[column] = ((const REAL *)sums)[column] + (front ? to[column] : 0);
          }
        }
      }
    }
  }
}
