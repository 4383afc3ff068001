// The scaling that hopper-pack.cl gave to a row of A or B.
typedef struct __attribute__((aligned(8))) {
  float factor;     // the power of two that undoes the scaling
  float min_sum;  // a scaled sum under this may be inexact, because of the row's smallest values
} RowScale;
