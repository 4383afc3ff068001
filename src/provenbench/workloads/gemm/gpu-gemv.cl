// For GPUs, where M is 1. A group of ITEMS, a power of two, reads one row of B side by side.
#include "real.h"

typedef VECTOR(4) vec;

GEMM(ITEMS) {
  local REAL sums[ITEMS];
  const int item = get_local_id(0);
  global const REAL *row = b + (size_t)get_group_id(0) * k;
  REAL sum = 0;
#if ALIGNED
  vec four = 0;
  _Pragma("unroll 4") for (int p = item; p < k / 4; p += ITEMS)
    four += ((global const vec *)a)[p] * ((global const vec *)row)[p];
  sum = (four.x + four.y) + (four.z + four.w);
#else
  _Pragma("unroll 8") for (int p = item; p < k; p += ITEMS) sum += a[p] * row[p];
#endif
  sums[item] = sum;
  for (int rest = ITEMS / 2; rest; rest /= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (item < rest) sums[item] += sums[item + rest];
  }
  if (!item) c[get_group_id(0)] = sums[0];
}
