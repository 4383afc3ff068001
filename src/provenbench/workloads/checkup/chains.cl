// Each work-item takes CHAINS values through STEPS dependent steps, and compares their ends with
// the right answers. Every step is one-to-one, so a wrong bit in any step changes the end.
// chain_tables.py draws the table. Its rows are CHAINS each of starts, a, b and answers, and each of its
// COLUMNS is one problem. A work-item takes WIDTH columns at a time.
#if FP64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define REAL double
#define WORD ulong
#else
#define REAL float
#define WORD uint
#endif
#include "faults.h"

#if WIDTH == 1
#define VECTOR(type) type
#else
#define VECTOR(type) JOIN(type, WIDTH)
#endif
typedef VECTOR(WORD) words;
typedef union { words all; WORD lane[WIDTH]; } Lanes;
#define AS_WORDS JOIN(as_, VECTOR(WORD))
#define AS_REALS JOIN(as_, VECTOR(REAL))

static inline words next(words x, const words *a, const words *b, int chain, int step, uint one) {
#if INTEGER
  // The second line adds `other` by way of XOR, AND and a shift, so that those are checked too.
  const words product = x * a[chain] + b[step % CHAINS], other = b[(step + 1) % CHAINS];
  return (product ^ other) + ((product & other) << one);
#elif SPECIAL
  const VECTOR(float) at = AS_REALS(a[chain] + step * b[chain]);
  switch (chain) {  // in the order of `_FUNCTIONS`
    case 0: return x + AS_WORDS(native_sin(at));
    case 1: return x + AS_WORDS(native_cos(at));
    case 2: return x + AS_WORDS(native_exp2(at));
    case 3: return x + AS_WORDS(native_log2(at));
    case 4: return x + AS_WORDS(native_rsqrt(at));
    case 5: return x + AS_WORDS(native_recip(at));
    case 6: return x + AS_WORDS(sqrt(at));
    default: return x + AS_WORDS(exp(at));
  }
#else
  return AS_WORDS(fma(AS_REALS(a[chain]), AS_REALS(b[step % CHAINS]), AS_REALS(x)));
#endif
}

#define VECTORS (COLUMNS / WIDTH)
#define AT(part, chain, column) table[((part) * CHAINS + (chain)) * VECTORS + (column)]

// If `ends` is given, the kernel stores the chains' ends there, and checks nothing.
#if defined(__x86_64__) && WIDTH > 4
__attribute__((min_vector_width(512)))
#endif
kernel void chains(global const words *table, uint first_group, int repeats, uint one,
                   global words *ends, global FaultLog *log) {
  Tally tally = {0};
  for (int repeat = 0; repeat < repeats; repeat++) {
    const uint group_column = (first_group + get_group_id(0) + repeat) * get_local_size(0) % VECTORS;
    const uint column = group_column + get_local_id(0);
    words x[CHAINS], a[CHAINS], b[CHAINS];
    UNROLL for (int c = 0; c < CHAINS; c++) {
      x[c] = AT(0, c, column), a[c] = AT(1, c, column);
      // A group's columns share b. With three operands in each lane's registers, NVIDIA's
      // multiply-adds reach only three quarters of their peak.
      b[c] = AT(2, c, group_column);
    }
    _Pragma("unroll 1") for (int first = 0; first < STEPS; first += UNROLLED)
      UNROLL for (int u = 0; u < UNROLLED; u++)
        UNROLL for (int c = 0; c < CHAINS; c++) x[c] = next(x[c], a, b, c, SPECIAL ? first + u : u, one);
    if (SPECIAL && ends) {
      if (get_global_id(0) < VECTORS) UNROLL for (int c = 0; c < CHAINS; c++) ends[c * VECTORS + column] = x[c];
      return;
    }
    Lanes differing = {(words)(0)};
    UNROLL for (int c = 0; c < CHAINS; c++) differing.all |= x[c] ^ AT(3, c, column);
    WORD any_differs = 0;
    UNROLL for (int l = 0; l < WIDTH; l++) any_differs |= differing.lane[l];
    if (any_differs) UNROLL for (int c = 0; c < CHAINS; c++) {
      const Lanes got = {x[c]}, expected = {AT(3, c, column)};
      for (int l = 0; l < WIDTH; l++)
        if (got.lane[l] != expected.lane[l]) count_wrong(&tally, got.lane[l], expected.lane[l], 0);
    }
  }
  report(log, &tally);
}
