// Split K: if C has too few tiles to fill a device, SPLIT groups each sum a part of K for a tile.
// They write to SPLIT copies of C in scratch memory, and a second launch adds the copies in order.
#define K_PER_SPLIT(k, depth) (((k) + (depth) * SPLIT - 1) / ((depth) * SPLIT) * (depth))

#if SPLIT > 1
kernel void add_up(const int count, global const REAL *restrict parts, global REAL *restrict c) {
  const int at = get_global_id(0);
  if (at >= count) return;
  REAL sum = 0;
  _Pragma("unroll 8") for (int part = 0; part < SPLIT; part++) sum += parts[(size_t)part * count + at];
  c[at] = sum;
}
#endif
