// The tiled product for CPUs. One work-item computes a BLOCK_M × BLOCK_N block of C. It packs a
// DEPTH-deep block of B onto its stack, where L2 holds it. Then it copies a strip of ROWS rows of A
// at a time, and moves a tile of ROWS × VECTORS vector registers along the block. `+=` and `*`
// compile to fused multiply-adds, while PoCL's fma() on vectors is a function call.
#include "real.h"

#define COLUMNS (VECTORS * LANES)
#define CEIL_DIV(size, part) (((size) + (part) - 1) / (part))
// Inlined, so that loops over `vectors` unroll and the sums stay in registers.
#define INLINE static inline __attribute__((always_inline))
typedef VECTOR(LANES) vec;

// Each tile prefetches its share of the rows that are packed next: those of A's next strip, and of
// B's next block. A block with few strips leaves some of B to the hardware's prefetcher.
#define A_AHEAD CEIL_DIV(ROWS, BLOCK_N / COLUMNS)
#define B_AHEAD (BLOCK_M * 4 < COLUMNS * ROWS ? 4 : CEIL_DIV(COLUMNS * ROWS, BLOCK_M))

// Every other lane of two vectors. `.even` and `.odd` compile to nearly twice as many shuffles.
#define LANES_2(first) first, first + 2
#define LANES_4(first) LANES_2(first), LANES_2(first + 4)
#define LANES_8(first) LANES_4(first), LANES_4(first + 8)
#define LANES_16(first) LANES_8(first), LANES_8(first + 16)
#define EVERY_OTHER(x, y, first) __builtin_shufflevector(x, y, JOIN(LANES_, LANES)(first))

INLINE void transpose(vec *x) {
  UNROLL for (int round = 1; round < LANES; round *= 2) {
    vec y[LANES];
    UNROLL for (int r = 0; r < LANES / 2; r++) {
      y[r] = EVERY_OTHER(x[2 * r], x[2 * r + 1], 0);
      y[r + LANES / 2] = EVERY_OTHER(x[2 * r], x[2 * r + 1], 1);
    }
    UNROLL for (int r = 0; r < LANES; r++) x[r] = y[r];
  }
}

// Copies `count` rows, as `count` vectors for each LANES of depth. Past `last_row`, that row is
// read again, and its results are not stored.
INLINE void pack(vec *to, global const STORED *from, int count, int last_row, int k, int depth,
                 bool transposed) {
  long p = 0;
  for (; p + LANES <= depth; p += LANES, to += count) {
    vec x[ROWS > LANES ? ROWS : LANES];
    UNROLL for (int r = 0; r < count; r++)
      x[r] = READ_N(LANES, from + (size_t)min(r, last_row) * k + p);
    if (transposed) transpose(x);
    UNROLL for (int r = 0; r < count; r++) to[r] = x[r];
  }
  for (int r = 0; r < count; r++)
    for (int q = 0; q < depth - p; q++)
      ((REAL *)to)[transposed ? q * LANES + r : r * LANES + q] =
          READ(from + (size_t)min(r, last_row) * k + p + q);
}

// Multiplies a strip of A by `vectors` panels of B. Of the tile at `c`, only `rows` × `columns` are
// within C.
INLINE void tile(int vectors, const vec *strip, const vec *panels, int depth,
                 global const STORED **ahead, global REAL *c, int n, int rows, int columns,
                 bool accumulate) {
  vec sums[ROWS][VECTORS];
  UNROLL for (int r = 0; r < ROWS; r++)
    UNROLL for (int v = 0; v < vectors; v++) sums[r][v] = 0;

  for (long p = 0; p < depth; p += LANES, strip += ROWS) {
    // Prefetches are spread over the iterations. All at once, they would stall the multiply-adds.
    UNROLL for (int r = 0; r < A_AHEAD + B_AHEAD; r++) PREFETCH_L2(ahead[r] + p);
    for (long r = p / LANES; r < ROWS; r += DEPTH / LANES) {
      global const REAL *row = c + r * n;
      UNROLL for (int v = 0; v < vectors; v++) PREFETCH(row + v * LANES);
      PREFETCH(row + vectors * LANES - 1);
    }
    const long steps = min(depth - p, (long)LANES);
    _Pragma("unroll 4") for (long q = 0; q < steps; q++, panels++) {
      // The hardware's prefetcher falls behind where each vector is a whole cache line.
      if (sizeof(vec) == 64)
        UNROLL for (int v = 0; v < vectors; v++) PREFETCH(panels + v * DEPTH + 4);
      UNROLL for (int r = 0; r < ROWS; r++) {
        const vec x = ((const REAL *)(strip + r))[q];
        UNROLL for (int v = 0; v < vectors; v++) sums[r][v] += x * panels[v * DEPTH];
      }
    }
  }

  UNROLL for (int r = 0; r < ROWS; r++)
    UNROLL for (int v = 0; v < vectors; v++) {
      if (r >= rows) continue;
      global REAL *to = c + (size_t)r * n + v * LANES;
      const vec sum = sums[r][v];
      if (v < vectors - 1 || vectors * LANES <= columns)
        VSTORE(LANES)(accumulate ? sum + VLOAD(LANES)(0, to) : sum, 0, to);
      else
        for (int lane = 0; lane < columns - v * LANES; lane++)
          to[lane] = ((const REAL *)&sum)[lane] + (accumulate ? to[lane] : 0);
    }
}

GEMM(1) {
  const int across = CEIL_DIV(n, BLOCK_N);
  const int top = get_group_id(0) / across * BLOCK_M, bottom = min(top + BLOCK_M, m);
  const int left = get_group_id(0) % across * BLOCK_N, right = min(left + BLOCK_N, n);
  // A panel is LANES columns, with one vector for each step of depth.
  vec panels[BLOCK_N / LANES * DEPTH], strip[DEPTH / LANES * ROWS];

  for (int k_start = 0; k_start < k; k_start += DEPTH) {
    const int depth = min(DEPTH, k - k_start);
    for (int j = left; j < right; j += LANES)
      pack(panels + (j - left) / LANES * DEPTH, b + (size_t)j * k + k_start, LANES, n - 1 - j, k,
           depth, true);
    // After a block's last slice of K, a thread usually takes the block to the right.
    const size_t next_b = k_start + DEPTH < k ? k_start + DEPTH : (size_t)BLOCK_N * k;

    for (int i = top; i < bottom; i += ROWS) {
      pack(strip, a + (size_t)i * k + k_start, ROWS, m - 1 - i, k, depth, false);
      const size_t next_a =
          i + ROWS < bottom ? (size_t)(i + ROWS) * k + k_start : (size_t)top * k + k_start + DEPTH;
      // The last strips prefetch B, so that it is still in L2 when it is packed.
      const int b_row = COLUMNS - CEIL_DIV(bottom - i, ROWS) * B_AHEAD;

      for (int j = left, a_row = 0; j < right; j += COLUMNS, a_row += A_AHEAD) {
        global const STORED *ahead[A_AHEAD + B_AHEAD];
        UNROLL for (int r = 0; r < A_AHEAD; r++)
          ahead[r] = a + next_a + (size_t)min(a_row + r, ROWS - 1) * k;
        UNROLL for (int r = 0; r < B_AHEAD; r++)
          ahead[A_AHEAD + r] = b + next_b + (size_t)(j + max(b_row + r, 0)) * k;

        const vec *tile_panels = panels + (j - left) / LANES * DEPTH;
        global REAL *to = c + (size_t)i * n + j;
        if (LAST_VECTORS == VECTORS || j + COLUMNS < n)
          tile(VECTORS, strip, tile_panels, depth, ahead, to, n, bottom - i, n - j, k_start);
        else
          tile(LAST_VECTORS, strip, tile_panels, depth, ahead, to, n, bottom - i, n - j, k_start);
      }
    }
  }
}
