// Prepares A and B for gpu-hopper.cl. A group of ITEMS takes a row: first A's, then B's. The packed
// rows lie `pitch` bytes apart, and end in zeros.
#include "real.h"
#include "row-scale.h"

#define PACK                                                                                        \
  kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void pack(                              \
      const int m, const int k, global const STORED *restrict a, global const STORED *restrict b,   \
      global uchar *restrict packed, const ulong pitch, global RowScale *restrict scales)
#define ROW get_group_id(0)
#define OWN_ROW (ROW < m ? a + ROW * k : b + (ROW - m) * k)

#if !PRECISION_FP32
// The copy engine needs rows that start at multiples of 16 bytes.
PACK {
  global const STORED *from = OWN_ROW;
  global STORED *to = (global STORED *)(packed + ROW * pitch);
  _Pragma("unroll 8") for (int p = get_local_id(0); p < (int)(pitch / sizeof(STORED)); p += ITEMS)
    to[p] = p < k ? from[p] : 0;
}

#else
// A power of two brings a row's largest value to [2¹⁴, 2¹⁵). Each value then becomes two FP16 parts,
// high + low, stored as 64 highs, 64 lows, and so on. They hold it to 2⁻²², unless it is SMALL.
//
// A SMALL value may be off by 2⁻²⁵, half of FP16's least step, and so its product by 2⁻¹⁰. That is still
// within 2⁻²² of a sum of at least 2¹² for each SMALL value in the two rows. Any lesser sum is redone by
// plain multiply-adds. So is every sum of a row with an infinity or NaN, or with a scale so far from 1
// that two such could leave FP32's range.
#define SMALL 0x1p-3f
#define SUM_PER_SMALL 0x1p12f
#define MOST_EXPONENT 60

static float4 four_of(global const float *row, int p, int k) {
#if ALIGNED
  return p < k ? READ_ALIGNED_4(row + p) : (float4)(0);
#else
  return (float4)(p < k ? row[p] : 0, p + 1 < k ? row[p + 1] : 0, p + 2 < k ? row[p + 2] : 0,
                  p + 3 < k ? row[p + 3] : 0);
#endif
}

PACK {
  local uint largest, smalls;
  global const float *from = OWN_ROW;
  const int item = get_local_id(0);
  if (!item) largest = smalls = 0;
  barrier(CLK_LOCAL_MEM_FENCE);

  uint4 sizes = 0;  // as bits, which order like the values, with NaN above all
  _Pragma("unroll 4") for (int p = 4 * item; p < k; p += 4 * ITEMS)
    sizes = max(sizes, as_uint4(four_of(from, p, k)) & 0x7FFFFFFF);
  atomic_max(&largest, max(max(sizes.x, sizes.y), max(sizes.z, sizes.w)));
  barrier(CLK_LOCAL_MEM_FENCE);
  const int wanted = largest ? 14 - ((int)(largest >> 23) - 127) : 0;
  const int exponent = clamp(wanted, -MOST_EXPONENT, MOST_EXPONENT);

  int4 small = 0;
  _Pragma("unroll 4") for (int p = 4 * item; p < (int)(pitch / 4); p += 4 * ITEMS) {
    const float4 given = four_of(from, p, k), value = given * as_float((127 + exponent) << 23);
    small -= (given != 0) & (fabs(value) < SMALL);  // true is −1
    ushort4 high, low;
    vstore_half4_rte(value, 0, (private half *)&high);
    vstore_half4_rte(value - vload_half4(0, (private half *)&high), 0, (private half *)&low);
    global ushort4 *to = (global ushort4 *)(packed + ROW * pitch) + p / 64 * 32 + p % 64 / 4;
    to[0] = high;
    to[16] = low;
  }
  if (any(small != 0)) atomic_add(&smalls, small.x + small.y + small.z + small.w);
  barrier(CLK_LOCAL_MEM_FENCE);
  if (!item)
    scales[ROW] = (RowScale){as_float((127 - exponent) << 23), wanted == exponent ? smalls * SUM_PER_SMALL : NAN};
}
#endif
