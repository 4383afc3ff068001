// The tiled product for GPUs, with plain multiply-adds. A group computes a TILE_M × TILE_N tile of
// C. Each item computes ITEM_M × ITEM_N elements, in 4 × 4 pieces spread over the tile so that
// neighbouring items read neighbouring local memory. Slices of A and B, DEPTH deep, are transposed
// and double-buffered: the next slice is loaded while the current slice is multiplied.
#include "real.h"
#include "split-k.h"

#define DOWN (TILE_M / ITEM_M)
#define ACROSS (TILE_N / ITEM_N)
#define ITEMS (DOWN * ACROSS)
#define QUADS (DEPTH / 4)
#define LOADS(tile) ((tile) * QUADS / ITEMS)
#define WIDTH(tile) ((tile) / 4 + 1)  // in vectors; the padding vector avoids bank conflicts
typedef VECTOR(4) vec;

// Loads four elements along K, with zeros past K's end. Past the last row, that row is read again.
static vec fetch(global const STORED *matrix, int row, int rows, int p, int k) {
  global const STORED *from = matrix + (size_t)min(row, rows - 1) * k + p;
#if ALIGNED
  return p < k ? READ_ALIGNED_4(from) : (vec)(0);
#else
  return (vec)(p < k ? READ(from) : 0, p + 1 < k ? READ(from + 1) : 0,
               p + 2 < k ? READ(from + 2) : 0, p + 3 < k ? READ(from + 3) : 0);
#endif
}

static void transpose(local vec *slice, int width, int load, vec four) {
  local REAL *to = (local REAL *)(slice + load % QUADS * 4 * width) + load / QUADS;
  to[0] = four.x;
  to[4 * width] = four.y;
  to[8 * width] = four.z;
  to[12 * width] = four.w;
}

GEMM(ITEMS) {
  local vec a_slices[2][DEPTH * WIDTH(TILE_M)], b_slices[2][DEPTH * WIDTH(TILE_N)];
  const int item = get_local_id(0), x = item % ACROSS, y = item / ACROSS;
  const int tiles_across = (n + TILE_N - 1) / TILE_N, tile = get_group_id(0) / SPLIT;
  const int top = tile / tiles_across * TILE_M, left = tile % tiles_across * TILE_N;
  const int part = get_group_id(0) % SPLIT, start = part * K_PER_SPLIT(k, DEPTH);
  const int end = min(k, start + K_PER_SPLIT(k, DEPTH));
  c += (size_t)part * m * n;

  vec sums[ITEM_M][ITEM_N / 4], a_next[LOADS(TILE_M)], b_next[LOADS(TILE_N)];
  UNROLL for (int i = 0; i < ITEM_M; i++)
    UNROLL for (int j = 0; j < ITEM_N / 4; j++) sums[i][j] = 0;

#define FETCH(next, matrix, first, rows, tile, k_start)                                        \
  UNROLL for (int l = 0; l < LOADS(tile); l++) {                                             \
    const int load = item + l * ITEMS;                                                       \
    next[l] = fetch(matrix, first + load / QUADS, rows, (k_start) + load % QUADS * 4, k);      \
  }

  FETCH(a_next, a, top, m, TILE_M, start)
  FETCH(b_next, b, left, n, TILE_N, start)
  for (int k_start = start, stage = 0; k_start < end; k_start += DEPTH, stage ^= 1) {
    UNROLL for (int l = 0; l < LOADS(TILE_M); l++)
      transpose(a_slices[stage], WIDTH(TILE_M), item + l * ITEMS, a_next[l]);
    UNROLL for (int l = 0; l < LOADS(TILE_N); l++)
      transpose(b_slices[stage], WIDTH(TILE_N), item + l * ITEMS, b_next[l]);
    barrier(CLK_LOCAL_MEM_FENCE);
    FETCH(a_next, a, top, m, TILE_M, k_start + DEPTH)
    FETCH(b_next, b, left, n, TILE_N, k_start + DEPTH)

    UNROLL for (int p = 0; p < DEPTH; p++) {
      UNROLL for (int i = 0; i < ITEM_M / 4; i++) {
        const vec from_a = a_slices[stage][p * WIDTH(TILE_M) + i * DOWN + y];
        UNROLL for (int j = 0; j < ITEM_N / 4; j++) {
          const vec from_b = b_slices[stage][p * WIDTH(TILE_N) + j * ACROSS + x];
          sums[4 * i][j] += from_a.x * from_b;
          sums[4 * i + 1][j] += from_a.y * from_b;
          sums[4 * i + 2][j] += from_a.z * from_b;
          sums[4 * i + 3][j] += from_a.w * from_b;
        }
      }
    }
  }

  UNROLL for (int i = 0; i < ITEM_M; i++) {
    UNROLL for (int j = 0; j < ITEM_N / 4; j++) {
      const int row = top + (i / 4 * DOWN + y) * 4 + i % 4, column = left + (j * ACROSS + x) * 4;
      if (row < m && column < n) {
        global REAL *to = c + (size_t)row * n + column;
#if ALIGNED
        *(global vec *)to = sums[i][j];
#else
        to[0] = sums[i][j].x;
        if (column + 1 < n) to[1] = sums[i][j].y;
        if (column + 2 < n) to[2] = sums[i][j].z;
        if (column + 3 < n) to[3] = sums[i][j].w;
#endif
      }
    }
  }
}
