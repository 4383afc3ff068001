// `mma`, the warp-level tensor-core instruction of Ampere and later cards.
//
// A warp adds a 16 × 8 product, 32 bytes deep, to `sum`. Lane 4g + t holds eight bytes of rows g
// (`upper`) and g + 8 (`lower`) of A and of row g of B, and columns 2t and 2t + 1 of both rows.
#if PRECISION_FP64
#define HALF_MMA(x, y, a, b)                                                           \
  __asm__("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"      \
      : "+d"(x), "+d"(y) : "d"(as_double(a)), "d"(as_double(b)))
#if CAPABILITY >= 90
#define MMA(sum, upper, lower, b)                                                      \
  __asm__("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5}, {%6}, "    \
      "{%0,%1,%2,%3};" : "+d"(sum[0]), "+d"(sum[1]), "+d"(sum[2]), "+d"(sum[3])            \
      : "d"(as_double(upper)), "d"(as_double(lower)), "d"(as_double(b)))
#else
#define MMA(sum, upper, lower, b) \
  do { HALF_MMA(sum[0], sum[1], upper, b); HALF_MMA(sum[2], sum[3], lower, b); } while (0)
#endif
#else
#if PRECISION_INT8
#define MMA_SUM "+r"
#else
#define MMA_SUM "+f"
#endif
#if PRECISION_INT8
#define FORM "m16n8k32.row.col.s32.s8.s8.s32"
#elif PRECISION_FP8
#define FORM "m16n8k32.row.col.f32.e4m3.e4m3.f32"
#elif PRECISION_FP16
#define FORM "m16n8k16.row.col.f32.f16.f16.f32"
#elif PRECISION_BF16
#define FORM "m16n8k16.row.col.f32.bf16.bf16.f32"
#else
#define FORM "m16n8k8.row.col.f32.tf32.tf32.f32"
#endif
#define MMA(sum, upper, lower, b)                                                      \
  __asm__("mma.sync.aligned." FORM " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"    \
      : MMA_SUM(sum[0]), MMA_SUM(sum[1]), MMA_SUM(sum[2]), MMA_SUM(sum[3])                 \
      : "r"((upper).x), "r"((lower).x), "r"((upper).y), "r"((lower).y), "r"((b).x), "r"((b).y))
#endif

// Adds a product that is 64 bytes deep. Each lane holds 16 bytes of its rows.
#if PRECISION_FP64 && CAPABILITY >= 90
#define TWO_MMAS(sum, upper, lower, b)                                                     \
  __asm__("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5,%6,%7}, "    \
      "{%8,%9}, {%0,%1,%2,%3};" : "+d"(sum[0]), "+d"(sum[1]), "+d"(sum[2]), "+d"(sum[3])       \
      : "d"(as_double((upper).lo)), "d"(as_double((lower).lo)), "d"(as_double((upper).hi)),    \
        "d"(as_double((lower).hi)), "d"(as_double((b).lo)), "d"(as_double((b).hi)))
#else
#define TWO_MMAS(sum, upper, lower, b)           \
  do {                                               \
    MMA(sum, (upper).lo, (lower).lo, (b).lo);    \
    MMA(sum, (upper).hi, (lower).hi, (b).hi);    \
  } while (0)
#endif
