// Draws random operands, and computes their product in FP64 with the simplest tiling.

// Draws values from −1 to 1, or just their signs. A narrow format keeps the leading bits.
KERNEL draw(GLOBAL uchar *array, int format, ulong count, ulong seed, int signs) {
  FOR_EACH(i, count) {
    double value = (mixed(seed + i * 0x9E3779B97F4A7C15UL) >> 11) / 4503599627370496.0 - 1;
    if (signs) value = value < 0 ? -1 : 1;
    Word word;
    word.value = value;
    if (format == FLOAT64) ((GLOBAL double *)array)[i] = value;
    if (format == FLOAT32) ((GLOBAL float *)array)[i] = word.value;
    if (format == BFLOAT16) ((GLOBAL ushort *)array)[i] = word.bits >> 16;
    if (format == FLOAT16) {
      uint size = word.bits & 0x7FFFFFFF;
      size = size < 113u << 23 ? (uint)(fabs(value) * 16777216) : (size >> 13) - (112 << 10);
      ((GLOBAL ushort *)array)[i] = (word.bits >> 16 & 0x8000) | size;
    }
  }
}

// C = A·Bᵀ. A work-group of 16 × 16 items takes tiles of 64 × 64.
KERNEL product(GLOBAL const uchar *a, GLOBAL const uchar *b, GLOBAL double *c, int format,
               ulong m, ulong n, ulong k) {
  SHARED double a_tile[16][65], b_tile[16][65];
  uint x = ITEM % 16, y = ITEM / 16;
  ulong across = (n + 63) / 64;
  for (ulong tile = GROUP_ID; tile < across * ((m + 63) / 64); tile += GROUPS) {
    ulong top = tile / across * 64, left = tile % across * 64;
    double sums[4][4] = {{0}};
    for (ulong step = 0; step < k; step += 16) {
      for (uint row = y; row < 64; row += 16) {
        ulong at = step + x;
        a_tile[x][row] = at < k && top + row < m ? element(a, format, (top + row) * k + at) : 0;
        b_tile[x][row] = at < k && left + row < n ? element(b, format, (left + row) * k + at) : 0;
      }
      BARRIER;
      for (int at = 0; at < 16; at++)
        for (int i = 0; i < 4; i++)
          for (int j = 0; j < 4; j++) sums[i][j] += a_tile[at][y + 16 * i] * b_tile[at][x + 16 * j];
      BARRIER;
    }
    for (int i = 0; i < 4; i++)
      for (int j = 0; j < 4; j++) {
        ulong row = top + y + 16 * i, column = left + x + 16 * j;
        if (row < m && column < n) c[row * n + column] = sums[i][j];
      }
  }
}
