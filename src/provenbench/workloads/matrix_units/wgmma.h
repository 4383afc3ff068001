// `wgmma`, Hopper's tensor-core instruction. A warpgroup (four warps) issues it on operands in
// local memory. Build with `hopper.build`, which defines the operand lists for TILE_N columns.
//
// An operand is rows of ROW_BYTES, starting at a multiple of 1,024 bytes. To spread them over the
// banks, 16-byte chunk c of row r lies in place c ^ r % 8.
// Lane 4g + t of warp w holds rows 16w + g and 16w + g + 8 of the sums, and of each eight columns
// the pair 2t and 2t + 1: the same as in mma.h.
#define ROW_BYTES 128
#define SWIZZLED(row, chunk) ((row) * ROW_BYTES + ((chunk) ^ (row) % 8) * 16)

// NVIDIA's OpenCL compiler refuses Hopper's instructions, so they pass through it as comments.
#define HOPPER(instruction, ...) __asm__ volatile("// HOPPER " instruction "\n" __VA_ARGS__ : "memory")
#define HOPPER_DO(instruction, ...) HOPPER(instruction, : : __VA_ARGS__)
// Without those instructions a kernel would use unset registers, so an unpatched build exits here.
#define EXIT_UNLESS_PATCHED() __asm__ volatile("exit; // UNLESS PATCHED\n" ::: "memory")
#define INLINE static inline __attribute__((always_inline))

INLINE uint shared_address(local const void *at) { return (uint)(size_t)at; }
#define ALIGNED_1024(memory) ((memory) + (-shared_address(memory) & 1023))

// The 16 bytes of a row that a lane passes to mma.h, from the first or second `part` of the row.
#define MMA_CHUNK(operand, row, part) \
  *(local const uint4 *)((operand) + SWIZZLED(row, 4 * (part) + get_local_id(0) % 4))

#ifdef WGMMA_SUMS
#if PRECISION_INT8
#define WGMMA_SUM int
#define SUM_REGISTER "+r"
#else
#define WGMMA_SUM float
#define SUM_REGISTER "+f"
#endif
#if PRECISION_INT8
#define WGMMA_FORM "k32.s32.s8.s8 " WGMMA_OPERANDS ", keep"
#elif PRECISION_FP8
#define WGMMA_FORM "k32.f32.e4m3.e4m3 " WGMMA_OPERANDS ", keep, 1, 1"
#elif PRECISION_TF32
#define WGMMA_FORM "k8.f32.tf32.tf32 " WGMMA_OPERANDS ", keep, 1, 1"
#elif PRECISION_BF16
#define WGMMA_FORM "k16.f32.bf16.bf16 " WGMMA_OPERANDS ", keep, 1, 1, 0, 0"
#else
#define WGMMA_FORM "k16.f32.f16.f16 " WGMMA_OPERANDS ", keep, 1, 1, 0, 0"
#endif

// A matrix descriptor: the address, 1,024 bytes per eight rows, and the 128-byte swizzle.
INLINE ulong descriptor_of(local const uchar *operand) {
  return (shared_address(operand) & 0x3FFFF) >> 4 | 1UL << 16 | 64UL << 32 | 1UL << 62;
}

// Starts the product of 64 rows of A and TILE_N rows of B. With `keep`, it is added to the sums.
INLINE void issue_wgmma(WGMMA_SUM *sums, local const uchar *a, local const uchar *b, int keep) {
  _Pragma("unroll") for (int step = 0; step < ROW_BYTES / 32; step++)
    HOPPER("{ .reg .pred keep; setp.ne.b32 keep, " WGMMA_KEEP ", 0; "
           "wgmma.mma_async.sync.aligned." WGMMA_SHAPE WGMMA_FORM "; }",
           : WGMMA_SUMS(sums)
           : "l"(descriptor_of(a) + 2 * step), "l"(descriptor_of(b) + 2 * step), "r"(keep | step));
}

// The `wgmma` instructions between FENCE and COMMIT form a group. WAIT leaves the last `pending`
// groups running. Naming the sums keeps the compiler from moving their uses across these macros.
#define WGMMA_FENCE(sums) HOPPER("wgmma.fence.sync.aligned;", : WGMMA_SUMS(sums) :)
#define WGMMA_COMMIT() HOPPER_DO("wgmma.commit_group.sync.aligned;")
#define WGMMA_WAIT(sums, pending) \
  HOPPER("wgmma.wait_group.sync.aligned " #pending ";", : WGMMA_SUMS(sums) :)
#endif
