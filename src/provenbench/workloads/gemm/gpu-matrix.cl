// For NVIDIA's matrix units. A group owns a TILE_M × TILE_N tile of C. Its warps divide the tile
// WARPS_M × WARPS_N, and each slice of K WARPS_K ways. STAGES slices are in local memory or on
// their way there.
//
// A sum does not care in which order K is taken, as long as A and B agree. So each lane reads 16
// neighbouring bytes of its rows, and uses them for two products, with no shuffling.
//
// FP32 is three TF32 products: x = high + low, and low·low, under 2⁻²² of the product, is dropped.
// The low part is kept LIFT times too large, or that of a value near underflow would lose its bits.
// The units truncate as they add, a bias that grows with K; so each slice's products start from
// zero, and an ordinary rounding addition joins them to the sum. An infinity, or a value that
// rounds to one, splits into NaN; so sums that are not finite are redone by plain multiply-adds.
#include "real.h"
#include "split-k.h"
#ifndef PRODUCT
#include "async-copies.h"
#include "../matrix_units/mma.h"
#endif

#define ITEMS (32 * WARPS_M * WARPS_N * WARPS_K)
#define CHUNKS (4 * WARPS_K * STEPS)  // of 16 bytes, in one row of a slice
#define DEPTH (CHUNKS * 16 / (int)sizeof(STORED))
#define DOWN (TILE_M / WARPS_M / 16)
#define ACROSS (TILE_N / WARPS_N / 8)
#define SLICE ((TILE_M + TILE_N) * CHUNKS)
#define HANDOVER ((WARPS_K - 1) * TILE_M * TILE_N * (int)sizeof(REAL) / 16)
// Two neighbouring rows are read at once, and must lie in different banks.
#define PLACE(row, chunk) ((row) * CHUNKS + (CHUNKS > 4 ? (chunk) ^ ((row) & 1) * 4 : (chunk)))
#define ROW_GRAINS (CHUNKS * 16 / GRAIN)
#define ROWS_AT_ONCE (ITEMS / ROW_GRAINS)

#if GRAIN < 4  // an asynchronous copy moves at least four bytes
#undef START_COPY
#define START_COPY(to, from, valid) *(local ushort *)(to) = (valid) ? *(from) : 0
#endif

#define FETCH(to, from, tile, rows, front)                                                 \
  UNROLL for (int first = 0; first < (tile); first += ROWS_AT_ONCE) {                      \
    const int row = first + own_row;                                                       \
    if ((tile) % ROWS_AT_ONCE == 0 || row < (tile))                                        \
      START_COPY((local uchar *)((to) + PLACE(row, own_byte / 16)) + own_byte % 16,        \
                 (from) + (size_t)first * k + (front), row < (rows) && (front) < own_end); \
  }
#define FETCH_SLICE(stage, front)                                      \
  FETCH(memory + (stage) * SLICE, a, TILE_M, m - top, front)           \
  FETCH(memory + (stage) * SLICE + TILE_M * CHUNKS, b, TILE_N, n - left, front) \
  CLOSE_COPIES();

#define TO_TF32(bits) (((bits) + 0x1000) & 0xffffe000)
#define LIFT 2048.0f
#define REST(bits, high) as_uint4((as_float4(bits) - as_float4(high)) * LIFT)
#define EACH(j) UNROLL for (int j = 0; j < ACROSS; j++)
#define BOTH(sums, upper, lower, b)                              \
  EACH(j) PRODUCT(sums[j], upper.lo, lower.lo, b[j].lo);         \
  EACH(j) PRODUCT(sums[j], upper.hi, lower.hi, b[j].hi);

GEMM(ITEMS) {
  local uint4 memory[STAGES * SLICE > HANDOVER ? STAGES * SLICE : HANDOVER];
  const int item = get_local_id(0), g = item % 32 / 4, t = item % 4, warp = item / 32;
  const int warp_left = warp % WARPS_N * ACROSS * 8, warp_top = warp / WARPS_N % WARPS_M * DOWN * 16;
  const int warp_k = warp / (WARPS_M * WARPS_N);
  const int tiles_across = (n + TILE_N - 1) / TILE_N, tile = get_group_id(0) / SPLIT;
  const int top = tile / tiles_across * TILE_M, left = tile % tiles_across * TILE_N;
  const int part = get_group_id(0) % SPLIT, start = part * STRETCH(k, DEPTH);
  const int length = min(k - start, STRETCH(k, DEPTH));

  const int own_row = item / ROW_GRAINS, own_byte = item % ROW_GRAINS * GRAIN;
  const int own_end = length - own_byte / (int)sizeof(STORED);
  global const STORED *const a_stretch = a + start, *const b_stretch = b + start;
  a += (size_t)(top + own_row) * k + start + own_byte / sizeof(STORED);
  b += (size_t)(left + own_row) * k + start + own_byte / sizeof(STORED);
  c += (size_t)part * m * n;

  REAL sums[DOWN][ACROSS][4];
  UNROLL for (int i = 0; i < DOWN; i++) EACH(j) UNROLL for (int e = 0; e < 4; e++) sums[i][j][e] = 0;
  UNROLL for (int stage = 0; stage < STAGES - 1; stage++) { FETCH_SLICE(stage, stage * DEPTH) }

  for (int front = 0, stage = 0, spare = STAGES - 1; front < length; front += DEPTH) {
    AWAIT_COPIES(STAGES - 2);
    barrier(CLK_LOCAL_MEM_FENCE);
    FETCH_SLICE(spare, front + (STAGES - 1) * DEPTH)
    local const uint4 *slice = memory + stage * SLICE;
    spare = stage;
    stage = stage == STAGES - 1 ? 0 : stage + 1;

    UNROLL for (int step = 0; step < STEPS; step++) {
      local const uint4 *own = slice + PLACE(g, 4 * (step * WARPS_K + warp_k) + t);
      uint4 from_b[ACROSS];
      EACH(j) from_b[j] = own[(TILE_M + warp_left + 8 * j) * CHUNKS];
#if PRECISION_FP32
      uint4 b_high[ACROSS], b_low[ACROSS];
      EACH(j) {
        b_high[j] = TO_TF32(from_b[j]);
        b_low[j] = REST(from_b[j], b_high[j]);
      }
#endif
      UNROLL for (int i = 0; i < DOWN; i++) {
        const uint4 upper = own[(warp_top + 16 * i) * CHUNKS];
        const uint4 lower = own[(warp_top + 16 * i + 8) * CHUNKS];
#if PRECISION_FP32
        const uint4 upper_high = TO_TF32(upper), upper_low = REST(upper, upper_high);
        const uint4 lower_high = TO_TF32(lower), lower_low = REST(lower, lower_high);
        float fresh[ACROSS][4];
        EACH(j) UNROLL for (int e = 0; e < 4; e++) fresh[j][e] = 0;
        BOTH(fresh, upper_low, lower_low, b_high)
        BOTH(fresh, upper_high, lower_high, b_low)
        EACH(j) UNROLL for (int e = 0; e < 4; e++) {
          sums[i][j][e] += fresh[j][e] * (1 / LIFT);
          fresh[j][e] = 0;
        }
        BOTH(fresh, upper_high, lower_high, b_high)
        EACH(j) UNROLL for (int e = 0; e < 4; e++) sums[i][j][e] += fresh[j][e];
#else
        BOTH(sums[i], upper, lower, from_b)
#endif
      }
    }
  }
  AWAIT_COPIES(0);

#if WARPS_K > 1
  local REAL *handover = (local REAL *)memory + item % (ITEMS / WARPS_K);
#define HANDED(from) handover[((((from) - 1) * DOWN + i) * ACROSS * 4 + j * 4 + e) * (ITEMS / WARPS_K)]
  barrier(CLK_LOCAL_MEM_FENCE);
  if (warp_k)
    UNROLL for (int i = 0; i < DOWN; i++) EACH(j) UNROLL for (int e = 0; e < 4; e++)
      HANDED(warp_k) = sums[i][j][e];
  barrier(CLK_LOCAL_MEM_FENCE);
  if (warp_k) return;
  UNROLL for (int from = 1; from < WARPS_K; from++)
    UNROLL for (int i = 0; i < DOWN; i++) EACH(j) UNROLL for (int e = 0; e < 4; e++)
      sums[i][j][e] += HANDED(from);
#endif

  UNROLL for (int i = 0; i < 2 * DOWN; i++) EACH(j) {
    const int row = top + warp_top + 8 * i + g, column = left + warp_left + 8 * j + 2 * t;
    if (row < m && column < n) {
      global REAL *to = c + (size_t)row * n + column;
      const VECTOR(2) pair = (VECTOR(2))(sums[i / 2][j][i % 2 * 2], sums[i / 2][j][i % 2 * 2 + 1]);
      if (n % 2 == 0) {
        *(global VECTOR(2) *)to = pair;
      } else {
        to[0] = pair.x;
        if (column + 1 < n) to[1] = pair.y;
      }
    }
  }

#if PRECISION_FP32
  float total = 0;
  UNROLL for (int i = 0; i < DOWN; i++) EACH(j) UNROLL for (int e = 0; e < 4; e++) total += sums[i][j][e];
  if (isfinite(total)) return;
  _Pragma("unroll 1") for (int at = 0; at < 4 * DOWN * ACROSS; at++) {
    const int row = top + warp_top + at / (2 * ACROSS) * 8 + g;
    const int column = left + warp_left + at / 2 % ACROSS * 8 + 2 * t + at % 2;
    if (row >= m || column >= n) continue;
    float sum = 0;
    for (int p = 0; p < length; p++) sum += a_stretch[(size_t)row * k + p] * b_stretch[(size_t)column * k + p];
    c[(size_t)row * n + column] = sum;
  }
#endif
}
