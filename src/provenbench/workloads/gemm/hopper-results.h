// The epilogue, which stores a warp's 16 × TILE_N sums in C. The sums are pairs of columns: for
// lane 4g + t, pair 2j + h is in row 8h + g and column 8j + 2t.
#define PAIR_ROW(pair) ((pair) % 2 * 8 + LANE / 4)
#define PAIR_COLUMN(pair) ((pair) / 2 * 8 + LANE % 4 * 2)

#if STAGED
// Stores through TMA, a box at a time, from two alternating buffers, without waiting for them.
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
    // Wait until the previous store from this buffer has read it. If BOXES is odd, that was the
    // most recent store.
    if (box == 0) HOPPER_DO("cp.async.bulk.wait_group.read %0;", "n"(1 - BOXES % 2));
    else HOPPER_DO("cp.async.bulk.wait_group.read 1;");
    SYNC_WARP();
    UNROLL for (int pair = 0; pair < BOX_COLUMNS / 4; pair++) {
      const int byte = PAIR_COLUMN(pair) * sizeof(REAL), at = 2 * (box * BOX_COLUMNS / 4 + pair);
      STORE_PAIR(shared_address(buffer + SWIZZLED(PAIR_ROW(pair), byte / 16) + byte % 16), sums[at], sums[at + 1]);
    }
    HOPPER_DO("fence.proxy.async.shared::cta;");
    SYNC_WARP();
    if (LANE == 0) tma_store(map, left / BOX_COLUMNS + box, top, buffer);
  }
}
#else
// Stores without TMA, for rows of C that do not start at multiples of 16 bytes.
INLINE void store_directly(const REAL *sums, global REAL *c, int m, int n, int top, int left) {
  UNROLL for (int at = 0; at < SUMS; at++) {
    const int row = top + PAIR_ROW(at / 2), column = left + PAIR_COLUMN(at / 2) + at % 2;
    if (row < m && column < n) c[(size_t)row * n + column] = sums[at];
  }
}
#endif

INLINE void wait_for_stores(void) {
  HOPPER_DO("cp.async.bulk.wait_group 0;");
  SYNC_WARP();
}

#if PRECISION_FP32
// Undoes the rows' scaling. Returns a bit for each 8 × 8 block that has a sum under the `min_sum`
// of its row and column (see hopper-pack.cl). Bit i stands for the block of the lanes' pair i.
INLINE uint unscale(float *sums, global const RowScale *scales, int m, int n, int top, int left) {
  const RowScale outside = {0, -INFINITY};
  uint inexact = 0;
  UNROLL for (int at = 0; at < SUMS; at++) {
    const int row = top + PAIR_ROW(at / 2), column = left + PAIR_COLUMN(at / 2) + at % 2;
    const RowScale a_scale = row < m ? scales[row] : outside, b_scale = column < n ? scales[m + column] : outside;
    if (!(fabs(sums[at]) >= a_scale.min_sum + b_scale.min_sum)) inexact |= 1u << at / 2;
    sums[at] *= a_scale.factor * b_scale.factor;
  }
  HOPPER("redux.sync.or.b32 %0, %0, -1;", : "+r"(inexact) :);
  return inexact;
}

// Recomputes an 8 × 8 block of C with plain multiply-adds. The lanes divide K between them.
INLINE void redo_block(global const float *a, global const float *b, global float *c, int m, int n, int k,
                       int top, int left) {
  float sums[8][8];
  UNROLL for (int i = 0; i < 8; i++) UNROLL for (int j = 0; j < 8; j++) sums[i][j] = 0;
  _Pragma("unroll 4") for (int p = LANE; p < k; p += 32)
    UNROLL for (int i = 0; i < 8; i++) UNROLL for (int j = 0; j < 8; j++)
      sums[i][j] += a[(size_t)min(top + i, m - 1) * k + p] * b[(size_t)min(left + j, n - 1) * k + p];
  SYNC_WARP();
  UNROLL for (int i = 0; i < 8; i++) UNROLL for (int j = 0; j < 8; j++) {
    UNROLL for (int lane_mask = 16; lane_mask; lane_mask /= 2) {
      float partner_sum;
      HOPPER("shfl.sync.bfly.b32 %0, %1, %2, 31, -1;", : "=f"(partner_sum) : "f"(sums[i][j]), "r"(lane_mask));
      sums[i][j] += partner_sum;
    }
    if (LANE == 0 && top + i < m && left + j < n) c[(size_t)(top + i) * n + left + j] = sums[i][j];
  }
}
#endif
