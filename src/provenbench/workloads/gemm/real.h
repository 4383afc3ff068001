// REAL is float or double. VECTOR(4) is float4 or double4; VLOAD(4) and VSTORE(4) go with it.
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

#define JOIN_(a, b) a##b
#define JOIN(a, b) JOIN_(a, b)
#define VECTOR(n) JOIN(REAL, n)
#define VLOAD(n) JOIN(vload, n)
#define VSTORE(n) JOIN(vstore, n)
#define UNROLL _Pragma("unroll")

#define GEMM(group_size)                                                         \
  kernel __attribute__((reqd_work_group_size(group_size, 1, 1))) void gemm(      \
      const int m, const int n, const int k, global const REAL *restrict a,      \
      global const REAL *restrict b, global REAL *restrict c)
