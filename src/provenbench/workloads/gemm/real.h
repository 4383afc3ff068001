// REAL is the type of the sums and of C: float or double. STORED is that of A and B, which may
// also be FP16 or BF16; READ loads one element as a REAL, and READ_N(4) loads four.
#if PRECISION_FP64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define REAL double
#else
#define REAL float
#endif

#define JOIN_(a, b) a##b
#define JOIN(a, b) JOIN_(a, b)
#define VECTOR(n) JOIN(REAL, n)
#define VLOAD(n) JOIN(vload, n)
#define VSTORE(n) JOIN(vstore, n)
#define UNROLL _Pragma("unroll")

// OpenCL's own prefetch() does nothing on PoCL.
#if defined(__x86_64__) || defined(__aarch64__)
#define PREFETCH(at) __builtin_prefetch((const void *)(size_t)(at))
#define PREFETCH_L2(at) __builtin_prefetch((const void *)(size_t)(at), 0, 2)
#else
#define PREFETCH(at)
#define PREFETCH_L2(at)
#endif

#if PRECISION_FP16
#define STORED ushort
#define READ(from) vload_half(0, (global const half *)(from))
#define READ_N(n, from) JOIN(vload_half, n)(0, (global const half *)(from))
#elif PRECISION_BF16
#define STORED ushort
#define READ(from) as_float((uint)*(from) << 16)
#define READ_N(n, from) JOIN(as_float, n)(JOIN(convert_uint, n)(VLOAD(n)(0, from)) << 16)
#else
#define STORED REAL
#define READ(from) (*(from))
#define READ_N(n, from) VLOAD(n)(0, from)
#define READ_ALIGNED_4(from) (*(global const VECTOR(4) *)(from))
#endif
#ifndef READ_ALIGNED_4
#define READ_ALIGNED_4(from) READ_N(4, from)
#endif

#define GEMM(group_size)                                                         \
  kernel __attribute__((reqd_work_group_size(group_size, 1, 1))) void gemm(      \
      const int m, const int n, const int k, global const STORED *restrict a,    \
      global const STORED *restrict b, global REAL *restrict c)
