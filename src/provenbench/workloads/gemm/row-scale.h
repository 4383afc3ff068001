// What hopper-pack.cl found in a row of A or B.
typedef struct __attribute__((aligned(8))) {
  float factor;     // the power of two that undoes its scaling
  float least_sum;  // a scaled sum under this may owe too much to its smallest values
} RowScale;
