// For CPUs. One work-item owns a BLOCK_M × BLOCK_N block of C. It packs a DEPTH-deep block of B
// into its own stack, where L2 holds it; then ROWS rows of A at a time, which stay in L1 while a
// ROWS × COLUMNS tile of vector registers runs along the block.
// `+=` and `*` become fused multiply-adds; PoCL's fma() on vectors is a call.
#include "real.h"

#define COLUMNS (2 * LANES)
#define PANELS (BLOCK_N / COLUMNS)
typedef VECTOR(LANES) vec;
typedef VECTOR(4) quad;

// Past an edge, the last row or column is read again and its result is not stored.
static void pack_b(quad *panel, global const STORED *b, int first, int n, int k, int depth) {
  for (int column = 0; column < COLUMNS; column += 4) {
    global const STORED *from[4];
    UNROLL for (int r = 0; r < 4; r++) from[r] = b + (size_t)min(first + column + r, n - 1) * k;
    quad *to = panel + column / 4;
    long p = 0;
    for (; p + 4 <= depth; p += 4, to += COLUMNS) {
      const quad w = READ_N(4, from[0] + p), x = READ_N(4, from[1] + p);
      const quad y = READ_N(4, from[2] + p), z = READ_N(4, from[3] + p);
      const quad wx_low = (quad)(w.x, x.x, w.y, x.y), wx_high = (quad)(w.z, x.z, w.w, x.w);
      const quad yz_low = (quad)(y.x, z.x, y.y, z.y), yz_high = (quad)(y.z, z.z, y.w, z.w);
      to[0] = (quad)(wx_low.lo, yz_low.lo);
      to[COLUMNS / 4] = (quad)(wx_low.hi, yz_low.hi);
      to[COLUMNS / 4 * 2] = (quad)(wx_high.lo, yz_high.lo);
      to[COLUMNS / 4 * 3] = (quad)(wx_high.hi, yz_high.hi);
    }
    for (; p < depth; p++, to += COLUMNS / 4)
      *to = (quad)(READ(from[0] + p), READ(from[1] + p), READ(from[2] + p), READ(from[3] + p));
  }
}

GEMM(1) {
  const int across = (n + BLOCK_N - 1) / BLOCK_N;
  const int top = get_group_id(0) / across * BLOCK_M, bottom = min(top + BLOCK_M, m);
  const int left = get_group_id(0) % across * BLOCK_N, right = min(left + BLOCK_N, n);
  vec panels[PANELS][2 * DEPTH], strip[ROWS][DEPTH / LANES];

  for (int front = 0; front < k; front += DEPTH) {
    const int depth = min(DEPTH, k - front);
    for (int j = left; j < right; j += COLUMNS)
      pack_b((quad *)panels[(j - left) / COLUMNS], b + front, j, n, k, depth);

    for (int i = top; i < bottom; i += ROWS) {
      UNROLL for (int r = 0; r < ROWS; r++) {
        global const STORED *from = a + (size_t)min(i + r, m - 1) * k + front;
        long p = 0;
        for (; p + LANES <= depth; p += LANES) strip[r][p / LANES] = READ_N(LANES, from + p);
        for (; p < depth; p++) ((REAL *)strip[r])[p] = READ(from + p);
      }

      for (int j = left; j < right; j += COLUMNS) {
        const vec *panel = panels[(j - left) / COLUMNS];
        vec low[ROWS], high[ROWS];
        UNROLL for (int r = 0; r < ROWS; r++) {
          low[r] = high[r] = 0;
          FORETELL(c + (size_t)min(i + r, m - 1) * n + j);
          FORETELL(c + (size_t)min(i + r, m - 1) * n + j + COLUMNS - 1);
        }
        // The next strip of A comes from memory: ask for a little of it beside each panel.
        for (int p = (j - left) / COLUMNS * 16; p < depth; p += PANELS * 16)
          UNROLL for (int r = 0; r < ROWS; r++)
            FORETELL(a + (size_t)min(i + ROWS + r, m - 1) * k + front + p);
        _Pragma("unroll 4") for (long p = 0; p < depth; p++) {
          const vec b_low = panel[2 * p], b_high = panel[2 * p + 1];
          UNROLL for (int r = 0; r < ROWS; r++) {
            const vec x = ((const REAL *)strip[r])[p];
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
