// Takes a warp's 16 × TILE_N sums to C. They are pairs of columns: pair 2j + h is in row 8h + g and
// column 8j + 2t, for lane 4g + t.
#define PAIR_ROW(pair) ((pair) % 2 * 8 + LANE / 4)
#define PAIR_COLUMN(pair) ((pair) / 2 * 8 + LANE % 4 * 2)

#if STAGED
// Through the copy engine, a box at a time from two buffers in turn. The warp need not wait for it.
#define BOX_COLUMNS (ROW_BYTES / (int)sizeof(REAL))
#define BOXES (TILE_N / BOX_COLUMNS)
#if PRECISION_FP64
#define STORE_PAIR(to, x, y) HOPPER_DO("st.shared.v2.f64 [%0], {%1, %2};", "r"(to), "d"(x), "d"(y))
#else
#define STORE_PAIR(to, x, y) HOPPER_DO("st.shared.v2.f32 [%0], {%1, %2};", "r"(to), "f"(x), "f"(y))
#endif
INLINE void store_staged(const REAL *sums, global const TensorMap *map, local uchar *buffers, int top, int left) {
  UNROLL for (int box = 0; box < BOXES; box++) {
    local uchar *buffer = buffers + box % 2 * 16 * ROW_BYTES;
    // Until the last store from this buffer has read it. That was the very last if BOXES is odd.
    if (box == 0) HOPPER_DO("cp.async.bulk.wait_group.read %0;", "n"(1 - BOXES % 2));
    else HOPPER_DO("cp.async.bulk.wait_group.read 1;");
    SYNC_WARP();
    UNROLL for (int pair = 0; pair < BOX_COLUMNS / 4; pair++) {
      const int byte = PAIR_COLUMN(pair) * sizeof(REAL), at = 2 * (box * BOX_COLUMNS / 4 + pair);
      STORE_PAIR(address_of(buffer + SWIZZLED(PAIR_ROW(pair), byte / 16) + byte % 16), sums[at], sums[at + 1]);
    }
    HOPPER_DO("fence.proxy.async.shared::cta;");
    SYNC_WARP();
    if (LANE == 0) store_box(map, left / BOX_COLUMNS + box, top, buffer);
  }
}
#else
// For rows of C that do not start at multiples of 16 bytes.
INLINE void store_directly(const REAL *sums, global REAL *c, int m, int n, int top, int left) {
  UNROLL for (int at = 0; at < SUMS; at++) {
    const int row = top + PAIR_ROW(at / 2), column = left + PAIR_COLUMN(at / 2) + at % 2;
    if (row < m && column < n) c[(size_t)row * n + column] = sums[at];
  }
}
#endif

INLINE void await_stores(void) {
  HOPPER_DO("cp.async.bulk.wait_group 0;");
  SYNC_WARP();
}

#if PRECISION_FP32
// Undo the rows' scales. Return a bit for each 8 × 8 block with a sum under the `least_sum` of its row
// and column (see hopper-pack.cl). Bit i is the block of the lanes' pair i.
INLINE uint unscale(float *sums, global const RowScale *scales, int m, int n, int top, int left) {
  const RowScale outside = {0, -INFINITY};
  uint doubtful = 0;
  UNROLL for (int at = 0; at < SUMS; at++) {
    const int row = top + PAIR_ROW(at / 2), column = left + PAIR_COLUMN(at / 2) + at % 2;
    const RowScale of_a = row < m ? scales[row] : outside, of_b = column < n ? scales[m + column] : outside;
    if (!(fabs(sums[at]) >= of_a.least_sum + of_b.least_sum)) doubtful |= 1u << at / 2;
    sums[at] *= of_a.factor * of_b.factor;
  }
  HOPPER("redux.sync.or.b32 %0, %0, -1;", : "+r"(doubtful) :);
  return doubtful;
}

// Compute an 8 × 8 block of C by plain multiply-adds. The lanes divide K.
INLINE void redo_block(global const float *a, global const float *b, global float *c, int m, int n, int k,
                       int top, int left) {
  float sums[8][8];
  UNROLL for (int i = 0; i < 8; i++) UNROLL for (int j = 0; j < 8; j++) sums[i][j] = 0;
  _Pragma("unroll 4") for (int p = LANE; p < k; p += 32)
    UNROLL for (int i = 0; i < 8; i++) UNROLL for (int j = 0; j < 8; j++)
      sums[i][j] += a[(size_t)min(top + i, m - 1) * k + p] * b[(size_t)min(left + j, n - 1) * k + p];
  SYNC_WARP();
  UNROLL for (int i = 0; i < 8; i++) UNROLL for (int j = 0; j < 8; j++) {
    UNROLL for (int apart = 16; apart; apart /= 2) {
      float other;
      HOPPER("shfl.sync.bfly.b32 %0, %1, %2, 31, -1;", : "=f"(other) : "f"(sums[i][j]), "r"(apart));
      sums[i][j] += other;
    }
    if (LANE == 0 && top + i < m && left + j < n) c[(size_t)(top + i) * n + left + j] = sums[i][j];
  }
}
#endif
