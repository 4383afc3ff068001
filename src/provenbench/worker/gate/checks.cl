// Each kernel leaves a row of `found` for each work-group, which the host combines. A row ends
// with the launch's `stamp`, so that a launch that did nothing cannot pass for the one before it.

#define REDUCE(scratch, value, combined)                       \
  BARRIER;                                                     \
  scratch[ITEM] = value;                                       \
  for (uint step = GROUP / 2; step; step /= 2) {               \
    BARRIER;                                                   \
    if (ITEM < step) scratch[ITEM] = value = combined(value, scratch[ITEM + step]); \
  }
#define SUM(a, b) ((a) + (b))

KERNEL checksum(GLOBAL const uchar *array, ulong bytes, ulong stamp, GLOBAL ulong *found) {
  SHARED ulong scratch[GROUP];
  ulong sum = 0, words = (size_t)array % 4 ? 0 : bytes / 4;
  FOR_EACH(i, words) sum += mixed(i * 0x9E3779B97F4A7C15UL + ((GLOBAL const uint *)array)[i]);
  FOR_EACH(i, bytes - 4 * words) sum += mixed(~i * 0x9E3779B97F4A7C15UL + array[4 * words + i]);
  REDUCE(scratch, sum, SUM)
  if (!ITEM) found[2 * GROUP_ID] = sum, found[2 * GROUP_ID + 1] = stamp;
}

#ifdef FP64
KERNEL squares(GLOBAL const double *want, ulong count, ulong stamp, GLOBAL double *found) {
  SHARED double scratch[GROUP];
  double sum = 0;
  FOR_EACH(i, count) sum += want[i] * want[i];
  REDUCE(scratch, sum, SUM)
  if (!ITEM) found[2 * GROUP_ID] = sum, found[2 * GROUP_ID + 1] = stamp;
}

// The tests of `accuracy._Errors`.
KERNEL compare(GLOBAL const uchar *got, int format, GLOBAL const double *want, ulong count,
               double bound, double typical, double flushed, double leading, double negligible,
               ulong stamp, GLOBAL double *found) {
  SHARED double scratch[GROUP];
  double share = 0, largest = 0, lost = 0;
  FOR_EACH(i, count) {
    double size = fabs(want[i]), error = fabs(element(got, format, i) - want[i]);
    if (!(error < 1e200)) error = 1e200;  // `fmax` would drop a NaN
    share = fmax(share, error / (bound * fmax(size, typical) + flushed));
    largest = fmax(largest, error);
    lost += error > leading * size + flushed && size >= negligible;
  }
  REDUCE(scratch, share, fmax)
  REDUCE(scratch, largest, fmax)
  REDUCE(scratch, lost, SUM)
  GLOBAL double *row = found + 4 * GROUP_ID;
  if (!ITEM) row[0] = share, row[1] = largest, row[2] = lost, row[3] = stamp;
}
#endif
