// Lets the harness's kernels, which are OpenCL C, build as CUDA too. GROUP is the work-group size.
#ifdef __CUDACC__
typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long long ulong;
#define KERNEL extern "C" __global__ void
#define FUNCTION __device__ inline
#define GLOBAL
#define SHARED __shared__
#define LOCAL
#define BARRIER __syncthreads()
#define ITEM threadIdx.x
#define GROUP_ID blockIdx.x
#define GROUPS gridDim.x
#else
#define KERNEL kernel void
#define FUNCTION static inline
#define GLOBAL global
#define SHARED local
#define LOCAL local
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE)
#define ITEM ((uint)get_local_id(0))
#define GROUP_ID ((uint)get_group_id(0))
#define GROUPS ((uint)get_num_groups(0))
#ifdef FP64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#endif

#define FOR_EACH(i, count) \
  for (ulong i = (ulong)GROUP_ID * GROUP + ITEM; i < (count); i += (ulong)GROUPS * GROUP)

// SplitMix64's finaliser, which is a bijection.
FUNCTION ulong mixed(ulong z) {
  z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9UL;
  z = (z ^ z >> 27) * 0x94D049BB133111EBUL;
  return z ^ z >> 31;
}

typedef union { uint bits; float value; } Word;

#ifdef FP64
enum { BFLOAT16, FLOAT16, FLOAT32, FLOAT64 };

FUNCTION double element(GLOBAL const uchar *array, int format, ulong i) {
  if (format == FLOAT64) return ((GLOBAL const double *)array)[i];
  if (format == FLOAT32) return ((GLOBAL const float *)array)[i];
  uint bits = ((GLOBAL const ushort *)array)[i], size = bits & 0x7FFF;
  Word word;
  word.bits = bits << 16;
  if (format == BFLOAT16) return word.value;
  word.bits = (size << 13) + ((size >= 0x7C00 ? 224u : 112u) << 23);
  double value = size < 0x400 ? size / 16777216.0 : word.value;
  return bits >> 15 ? -value : value;
}
#endif
