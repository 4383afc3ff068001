// Each warpgroup adds A·Bᵀ to its 64 × TILE_N sums and takes it away again, CYCLES times, and then
// adds it once more. Every sum is exact, so a wrong bit in any step changes the end.
// A problem has ROWS rows of ROW_BYTES: A, then −A, then eight rows that B repeats. `sums_table` has
// each problem's starts and then its answers, in the order of the lanes' registers.
#if PRECISION_FP64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define REAL double
#define BITS as_ulong
#elif PRECISION_INT8
#define REAL int
#define BITS as_uint
#else
#define REAL float
#define BITS as_uint
#endif
#include "../matrix_units/mma.h"
#include "../matrix_units/wgmma.h"
#include "faults.h"

#define ITEMS 128
#define SUMS (TILE_N / 2)
#define ROWS (128 + 8)
#define CHUNKS (ROW_BYTES / 16)

#ifdef WGMMA_SUMS
INLINE void add_products(REAL *sums, local const uchar *a, local const uchar *b) {
  _Pragma("unroll 1") for (int step = 0; step <= 2 * CYCLES; step++) {
    WGMMA_FENCE(sums);
    issue_wgmma(sums, a + step % 2 * 64 * ROW_BYTES, b, 1);
    WGMMA_COMMIT();
    WGMMA_WAIT(sums, 1);
  }
  WGMMA_WAIT(sums, 0);
}
#else
INLINE void add_products(REAL *sums, local const uchar *a, local const uchar *b) {
  const int g = get_local_id(0) % 32 / 4, row = get_local_id(0) / 32 * 16 + g;
  uint4 upper[2][2], lower[2][2], from_b[2];  // by sign, and by part of the row
  UNROLL for (int part = 0; part < 2; part++) {
    from_b[part] = MMA_CHUNK(b, g, part);
    UNROLL for (int sign = 0; sign < 2; sign++) {
      upper[sign][part] = MMA_CHUNK(a, 64 * sign + row, part);
      lower[sign][part] = MMA_CHUNK(a, 64 * sign + row + 8, part);
    }
  }
#define ADD_PRODUCT(sign)                                                                \
  UNROLL for (int part = 0; part < 2; part++) UNROLL for (int j = 0; j < TILE_N / 8; j++) \
    TWO_MMAS((sums + 4 * j), upper[sign][part], lower[sign][part], from_b[part])
  _Pragma("unroll 1") for (int cycle = 0; cycle < CYCLES; cycle++) {
    ADD_PRODUCT(0);
    ADD_PRODUCT(1);
  }
  ADD_PRODUCT(0);
}
#endif

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1)))
void products(global const uint4 *operands, global const REAL *sums_table, uint first_problem,
              int repeats, global FaultLog *log) {
  local uchar memory[1024 + (128 + TILE_N) * ROW_BYTES];
  local uchar *a = ALIGNED_1024(memory), *b = a + 128 * ROW_BYTES;
  const int item = get_local_id(0);
  Tally tally = {0};
  for (int repeat = 0; repeat < repeats; repeat++) {
    const int problem = (first_problem + get_group_id(0) + repeat) % PROBLEMS;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int at = item; at < (128 + TILE_N) * CHUNKS; at += ITEMS) {
      const int row = at / CHUNKS, source = problem * ROWS + (row < 128 ? row : 128 + row % 8);
      *(local uint4 *)(a + SWIZZLED(row, at % CHUNKS)) = operands[source * CHUNKS + at % CHUNKS];
    }
    HOPPER_DO("fence.proxy.async.shared::cta;");
    barrier(CLK_LOCAL_MEM_FENCE);

    global const REAL *starts = sums_table + problem * 2 * SUMS * ITEMS + item;
    REAL sums[SUMS];
    UNROLL for (int i = 0; i < SUMS; i++) sums[i] = starts[i * ITEMS];
    add_products(sums, a, b);
    UNROLL for (int i = 0; i < SUMS; i++) {
      const REAL expected = starts[(SUMS + i) * ITEMS];
      if (BITS(sums[i]) != BITS(expected)) count_wrong(&tally, BITS(sums[i]), BITS(expected), 0);
    }
  }
  report(log, &tally);
}
