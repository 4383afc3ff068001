// Each work-item takes SLOT values through STEPS of STEP, CHAINS vectors of WIDTH at a time, and
// writes their sum. The values and constants come from memory, so nothing is known in advance.
#if FP64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#if FP16
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#endif
#define JOIN_(a, b) a##b
#define JOIN(a, b) JOIN_(a, b)
#define UNROLL _Pragma("unroll")
#if WIDTH == 1
typedef T vec;
#else
typedef JOIN(T, WIDTH) vec;
#endif

// Without this, LLVM splits AVX-512's vectors in two, and real kernels would exceed this ceiling.
#if defined(__x86_64__) && WIDTH > 4
__attribute__((min_vector_width(512)))
#endif
kernel void probe(global const GIVEN *values, global const GIVEN *constants, global GIVEN *sums) {
  const T a = constants[0], b = constants[1];
  global const GIVEN *item_values = values + get_global_id(0) % KINDS * SLOT;
  GIVEN sum = 0;
  _Pragma("unroll 1") for (int first = 0; first < SLOT; first += CHAINS * WIDTH) {
    vec chains[CHAINS];
    UNROLL for (int c = 0; c < CHAINS; c++) {
      union { vec all; T lane[WIDTH]; } start;
      UNROLL for (int l = 0; l < WIDTH; l++) start.lane[l] = item_values[first + c * WIDTH + l];
      chains[c] = start.all;
    }
    for (int step = 0; step < STEPS; step += UNROLLED)
      UNROLL for (int u = 0; u < UNROLLED; u++)
        UNROLL for (int c = 0; c < CHAINS; c++) {
          const vec x = chains[c];
          chains[c] = STEP;
        }
    UNROLL for (int c = 0; c < CHAINS; c++) {
      union { vec all; T lane[WIDTH]; } end = {chains[c]};
      UNROLL for (int l = 0; l < WIDTH; l++) sum += (GIVEN)end.lane[l];
    }
  }
  sums[get_global_id(0)] = sum;
}
