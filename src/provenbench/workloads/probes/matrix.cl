// Each warpgroup adds A·Bᵀ to its 64 × TILE_N sums, STEPS times. The operands are ROW_BYTES deep, and B
// is eight rows over and over. Each lane writes the total of its sums.
#if PRECISION_FP64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define REAL double
#else
#define REAL float
#endif
#include "../matrix_units/mma.h"
#include "../matrix_units/wgmma.h"

#define UNROLL _Pragma("unroll")
#if PRECISION_FP16
#define STORE(value, to) vstore_half(value, 0, (local half *)(to))
#elif PRECISION_BF16
#define STORE(value, to) *(local ushort *)(to) = as_uint(value) >> 16
#else
#define STORE(value, to) *(local REAL *)(to) = value
#endif

// `operands` has the 64 rows of A, and then the eight of B.
kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1)))
void probe(global const float *operands, global float *totals) {
  local uchar memory[1024 + (64 + TILE_N) * ROW_BYTES];
  local uchar *a = ALIGNED_1024(memory), *b = a + 64 * ROW_BYTES;
  const int item = get_local_id(0);
  for (int at = item; at < (64 + TILE_N) * DEPTH; at += ITEMS) {
    const int row = at / DEPTH, byte = at % DEPTH * (ROW_BYTES / DEPTH);
    const float value = operands[(row < 64 ? row : 64 + row % 8) * DEPTH + at % DEPTH];
    STORE(value, a + SWIZZLED(row, byte / 16) + byte % 16);
  }
  HOPPER_DO("fence.proxy.async.shared::cta;");
  barrier(CLK_LOCAL_MEM_FENCE);

  REAL sums[TILE_N / 2];
  UNROLL for (int i = 0; i < TILE_N / 2; i++) sums[i] = i;  // distinct values, so the compiler cannot merge sums
#ifdef WGMMA_SUMS
  for (int step = 0; step < STEPS; step++) {
    WGMMA_FENCE(sums);
    issue_wgmma(sums, a, b, 1);
    WGMMA_COMMIT();
    WGMMA_WAIT(sums, 1);
  }
  WGMMA_WAIT(sums, 0);
#else
  const int g = item % 32 / 4, row = item % 128 / 32 * 16 + g;
  const uint4 upper[2] = {MMA_CHUNK(a, row, 0), MMA_CHUNK(a, row, 1)};
  const uint4 lower[2] = {MMA_CHUNK(a, row + 8, 0), MMA_CHUNK(a, row + 8, 1)};
  const uint4 from_b[2] = {MMA_CHUNK(b, g, 0), MMA_CHUNK(b, g, 1)};
  for (int step = 0; step < STEPS; step++)
    UNROLL for (int part = 0; part < 2; part++) UNROLL for (int j = 0; j < TILE_N / 8; j++)
      TWO_MMAS((sums + 4 * j), upper[part], lower[part], from_b[part]);
#endif

  REAL total = 0;
  UNROLL for (int i = 0; i < TILE_N / 2; i++) total += sums[i];
  totals[get_global_id(0)] = total;
}
