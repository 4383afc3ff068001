// The product for NVIDIA's tensor cores, with `mma`. A group computes a TILE_M × TILE_N tile of C.
// Its warps divide the tile WARPS_M × WARPS_N ways, and each slice of K WARPS_K ways. A pipeline of
// STAGES slices is in local memory or being copied there.
//
// K may be summed in any order, as long as A and B agree. So each lane reads 16 contiguous bytes of
// its rows, and uses them for two `mma` instructions, with no shuffling.
//
// FP32 takes three TF32 products: x = high + low, and low·low, under 2⁻²² of the product, is
// dropped. The low part is scaled up by LOW_SCALE, or it would lose its bits for a value near
// underflow. Tensor cores truncate as they add, a bias that grows with K. So each slice's products
// start from zero, and are added to the sum with ordinary rounding. An infinity, or a value that
// rounds to infinity, splits into NaN, so sums that are not finite are recomputed with plain
// multiply-adds.
#include "real.h"
#include "split-k.h"
#ifndef MMA  // the tests define emulations of these instructions
// Starts an asynchronous copy (Ampere and later) of GRAIN bytes to local memory. It writes zeros if
// `valid` is false.
#define STRINGIFY_(text) #text
#define STRINGIFY(text) STRINGIFY_(text)
#if GRAIN == 16
#define CACHING "cg"
#else
#define CACHING "ca"
#endif
#define CP_ASYNC(to, from, valid)                                                        \
  __asm__ volatile("cp.async." CACHING ".shared.global [%0], [%1], " STRINGIFY(GRAIN) ", %2;"    \
               :: "r"((uint)(size_t)(to)), "l"((size_t)(from)), "r"((valid) ? GRAIN : 0) : "memory")
#define CP_ASYNC_COMMIT() __asm__ volatile("cp.async.commit_group;" ::: "memory")
#define CP_ASYNC_WAIT(pending) __asm__ volatile("cp.async.wait_group %0;" :: "n"(pending) : "memory")
#include "../matrix_units/mma.h"
#endif

#define ITEMS (32 * WARPS_M * WARPS_N * WARPS_K)
#define CHUNKS (4 * WARPS_K * STEPS)  // of 16 bytes, in one row of a slice
#define DEPTH (CHUNKS * 16 / (int)sizeof(STORED))
#define DOWN (TILE_M / WARPS_M / 16)
#define ACROSS (TILE_N / WARPS_N / 8)
#define SLICE ((TILE_M + TILE_N) * CHUNKS)
#define REDUCTION ((WARPS_K - 1) * TILE_M * TILE_N * (int)sizeof(REAL) / 16)
// Two neighbouring rows are read at once, and must lie in different banks.
#define SWIZZLE(row, chunk) ((row) * CHUNKS + (CHUNKS > 4 ? (chunk) ^ ((row) & 1) * 4 : (chunk)))
#define ROW_GRAINS (CHUNKS * 16 / GRAIN)
#define ROWS_AT_ONCE (ITEMS / ROW_GRAINS)

#if GRAIN < 4  // an asynchronous copy moves at least four bytes
#undef CP_ASYNC
#define CP_ASYNC(to, from, valid) *(local ushort *)(to) = (valid) ? *(from) : 0
#endif

#define FETCH(to, from, tile, rows, k_start)                                                 \
  UNROLL for (int first = 0; first < (tile); first += ROWS_AT_ONCE) {                      \
    const int row = first + copy_row;                                                       \
    if ((tile) % ROWS_AT_ONCE == 0 || row < (tile))                                        \
      CP_ASYNC((local uchar *)((to) + SWIZZLE(row, copy_byte / 16)) + copy_byte % 16,        \
                 (from) + (size_t)first * k + (k_start), row < (rows) && (k_start) < copy_end); \
  }
#define FETCH_SLICE(stage, k_start)                                      \
  FETCH(memory + (stage) * SLICE, a, TILE_M, m - top, k_start)           \
  FETCH(memory + (stage) * SLICE + TILE_M * CHUNKS, b, TILE_N, n - left, k_start) \
  CP_ASYNC_COMMIT();

#define TO_TF32(bits) (((bits) + 0x1000) & 0xffffe000)
#define LOW_SCALE 2048.0f
#define LOW_PART(bits, high) as_uint4((as_float4(bits) - as_float4(high)) * LOW_SCALE)
#define EACH(j) UNROLL for (int j = 0; j < ACROSS; j++)
#define MMA_PAIR(sums, upper, lower, b)                              \
  EACH(j) MMA(sums[j], upper.lo, lower.lo, b[j].lo);         \
  EACH(j) MMA(sums[j], upper.hi, lower.hi, b[j].hi);

GEMM(ITEMS) {
  local uint4 memory[STAGES * SLICE > REDUCTION ? STAGES * SLICE : REDUCTION];
  const int item = get_local_id(0), g = item % 32 / 4, t = item % 4, warp = item / 32;
  const int warp_left = warp % WARPS_N * ACROSS * 8, warp_top = warp / WARPS_N % WARPS_M * DOWN * 16;
  const int warp_k = warp / (WARPS_M * WARPS_N);
  const int tiles_across = (n + TILE_N - 1) / TILE_N, tile = get_group_id(0) / SPLIT;
  const int top = tile / tiles_across * TILE_M, left = tile % tiles_across * TILE_N;
  const int part = get_group_id(0) % SPLIT, start = part * K_PER_SPLIT(k, DEPTH);
  const int length = min(k - start, K_PER_SPLIT(k, DEPTH));

  const int copy_row = item / ROW_GRAINS, copy_byte = item % ROW_GRAINS * GRAIN;
  const int copy_end = length - copy_byte / (int)sizeof(STORED);
  global const STORED *const a_part = a + start, *const b_part = b + start;
  a += (size_t)(top + copy_row) * k + start + copy_byte / sizeof(STORED);
  b += (size_t)(left + copy_row) * k + start + copy_byte / sizeof(STORED);
  c += (size_t)part * m * n;

  REAL sums[DOWN][ACROSS][4];
  UNROLL for (int i = 0; i < DOWN; i++) EACH(j) UNROLL for (int e = 0; e < 4; e++) sums[i][j][e] = 0;
  UNROLL for (int stage = 0; stage < STAGES - 1; stage++) { FETCH_SLICE(stage, stage * DEPTH) }

  for (int k_start = 0, stage = 0, free_stage = STAGES - 1; k_start < length; k_start += DEPTH) {
    CP_ASYNC_WAIT(STAGES - 2);
    barrier(CLK_LOCAL_MEM_FENCE);
    FETCH_SLICE(free_stage, k_start + (STAGES - 1) * DEPTH)
    local const uint4 *slice = memory + stage * SLICE;
    free_stage = stage;
    stage = stage == STAGES - 1 ? 0 : stage + 1;

    UNROLL for (int step = 0; step < STEPS; step++) {
      local const uint4 *lane_chunk = slice + SWIZZLE(g, 4 * (step * WARPS_K + warp_k) + t);
      uint4 b_fragment[ACROSS];
      EACH(j) b_fragment[j] = lane_chunk[(TILE_M + warp_left + 8 * j) * CHUNKS];
#if PRECISION_FP32
      uint4 b_high[ACROSS], b_low[ACROSS];
      EACH(j) {
        b_high[j] = TO_TF32(b_fragment[j]);
        b_low[j] = LOW_PART(b_fragment[j], b_high[j]);
      }
#endif
      UNROLL for (int i = 0; i < DOWN; i++) {
        const uint4 upper = lane_chunk[(warp_top + 16 * i) * CHUNKS];
        const uint4 lower = lane_chunk[(warp_top + 16 * i + 8) * CHUNKS];
#if PRECISION_FP32
        const uint4 upper_high = TO_TF32(upper), upper_low = LOW_PART(upper, upper_high);
        const uint4 lower_high = TO_TF32(lower), lower_low = LOW_PART(lower, lower_high);
        float partial[ACROSS][4];
        EACH(j) UNROLL for (int e = 0; e < 4; e++) partial[j][e] = 0;
        MMA_PAIR(partial, upper_low, lower_low, b_high)
        MMA_PAIR(partial, upper_high, lower_high, b_low)
        EACH(j) UNROLL for (int e = 0; e < 4; e++) {
          sums[i][j][e] += partial[j][e] * (1 / LOW_SCALE);
          partial[j][e] = 0;
        }
        MMA_PAIR(partial, upper_high, lower_high, b_high)
        EACH(j) UNROLL for (int e = 0; e < 4; e++) sums[i][j][e] += partial[j][e];
#else
        MMA_PAIR(sums[i], upper, lower, b_fragment)
#endif
      }
    }
  }
  CP_ASYNC_WAIT(0);

#if WARPS_K > 1
  local REAL *reduction = (local REAL *)memory + item % (ITEMS / WARPS_K);
#define WARP_SUM(from) reduction[((((from) - 1) * DOWN + i) * ACROSS * 4 + j * 4 + e) * (ITEMS / WARPS_K)]
  barrier(CLK_LOCAL_MEM_FENCE);
  if (warp_k)
    UNROLL for (int i = 0; i < DOWN; i++) EACH(j) UNROLL for (int e = 0; e < 4; e++)
      WARP_SUM(warp_k) = sums[i][j][e];
  barrier(CLK_LOCAL_MEM_FENCE);
  if (warp_k) return;
  UNROLL for (int from = 1; from < WARPS_K; from++)
    UNROLL for (int i = 0; i < DOWN; i++) EACH(j) UNROLL for (int e = 0; e < 4; e++)
      sums[i][j][e] += WARP_SUM(from);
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
    for (int p = 0; p < length; p++) sum += a_part[(size_t)row * k + p] * b_part[(size_t)column * k + p];
    c[(size_t)row * n + column] = sum;
  }
#endif
}
