// Packs A and B for gpu-hopper.cl. Each group of ITEMS packs one row, with A's rows before B's. The
// packed rows lie `pitch` bytes apart, and are padded with zeros.
#include "real.h"
#include "row-scale.h"

#define PACK                                                                                        \
  kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void pack(                              \
      const int m, const int k, global const STORED *restrict a, global const STORED *restrict b,   \
      global uchar *restrict packed, const ulong pitch, global RowScale *restrict scales)
#define ROW get_group_id(0)
#define SOURCE_ROW (ROW < m ? a + ROW * k : b + (ROW - m) * k)

#if !PRECISION_FP32
// TMA needs rows that start at multiples of 16 bytes.
PACK {
  global const STORED *from = SOURCE_ROW;
  global STORED *to = (global STORED *)(packed + ROW * pitch);
  _Pragma("unroll 8") for (int p = get_local_id(0); p < (int)(pitch / sizeof(STORED)); p += ITEMS)
    to[p] = p < k ? from[p] : 0;
}

#else
// Each row is scaled by a power of two that brings its largest value into [2¹⁴, 2¹⁵). Each value is
// then split into two FP16 parts, high + low, stored as 64 highs, 64 lows, and so on. The parts
// hold a value to 2⁻²², unless it is under SMALL.
//
// A value under SMALL may be off by 2⁻²⁵, half of FP16's smallest step, and so its product by 2⁻¹⁰.
// That is still within 2⁻²² of the sum, if the sum is at least 2¹² for each small value in the two
// rows. Any smaller sum is recomputed with plain multiply-adds. So is every sum of a row that has
// an infinity or NaN, or a scale so far from 1 that two such scales could leave FP32's range.
#define SMALL 0x1p-3f
#define SUM_PER_SMALL 0x1p12f
#define MAX_EXPONENT 60

static float4 load_four(global const float *row, int p, int k) {
#if ALIGNED
  return p < k ? READ_ALIGNED_4(row + p) : (float4)(0);
#else
  return (float4)(p < k ? row[p] : 0, p + 1 < k ? row[p + 1] : 0, p + 2 < k ? row[p + 2] : 0,
                  p + 3 < k ? row[p + 3] : 0);
#endif
}

PACK {
  local uint largest, small_count;
  global const float *from = SOURCE_ROW;
  const int item = get_local_id(0);
  if (!item) largest = small_count = 0;
  barrier(CLK_LOCAL_MEM_FENCE);

  uint4 sizes = 0;  // as bits, which order like the values, with NaN above all
  _Pragma("unroll 4") for (int p = 4 * item; p < k; p += 4 * ITEMS)
    sizes = max(sizes, as_uint4(load_four(from, p, k)) & 0x7FFFFFFF);
  atomic_max(&largest, max(max(sizes.x, sizes.y), max(sizes.z, sizes.w)));
  barrier(CLK_LOCAL_MEM_FENCE);
  const int wanted = largest ? 14 - ((int)(largest >> 23) - 127) : 0;
  const int exponent = clamp(wanted, -MAX_EXPONENT, MAX_EXPONENT);

  int4 small = 0;
  _Pragma("unroll 4") for (int p = 4 * item; p < (int)(pitch / 4); p += 4 * ITEMS) {
    const float4 original = load_four(from, p, k), value = original * as_float((127 + exponent) << 23);
    small -= (original != 0) & (fabs(value) < SMALL);  // true is −1
    ushort4 high, low;
    vstore_half4_rte(value, 0, (private half *)&high);
    vstore_half4_rte(value - vload_half4(0, (private half *)&high), 0, (private half *)&low);
    global ushort4 *to = (global ushort4 *)(packed + ROW * pitch) + p / 64 * 32 + p % 64 / 4;
    to[0] = high;
    to[16] = low;
  }
  if (any(small != 0)) atomic_add(&small_count, small.x + small.y + small.z + small.w);
  barrier(CLK_LOCAL_MEM_FENCE);
  if (!item)
    scales[ROW] = (RowScale){as_float((127 - exponent) << 23), wanted == exponent ? small_count * SUM_PER_SMALL : NAN};
}
#endif
