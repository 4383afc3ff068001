// Makes the operands of a large product from a few rows each, and checks all of its results.
#include "faults.h"

// Fills a matrix, one row for each group, with the rows of `few` over and over.
kernel void repeat_rows(global const uint *few, int few_rows, int row_words, global uint *matrix) {
  const size_t row = get_group_id(0);
  for (int at = get_local_id(0); at < row_words; at += get_local_size(0))
    matrix[row * row_words + at] = few[row % few_rows * row_words + at];
}

// Checks one row of C for each group. It leaves NaN there, so that the next product must write C.
kernel void compare(global float4 *c, int row_vectors, global const float4 *answers, int answer_rows,
                    global FaultLog *log) {
  const size_t row = get_group_id(0);
  Tally tally = {0};
  for (int at = get_local_id(0); at < row_vectors; at += get_local_size(0)) {
    const union { float4 all; float lane[4]; } got = {c[row * row_vectors + at]},
        expected = {answers[row % answer_rows * row_vectors + at]};
    c[row * row_vectors + at] = (float4)(NAN);
    UNROLL for (int l = 0; l < 4; l++)
      if (got.lane[l] != expected.lane[l]) count_wrong(&tally, as_uint(got.lane[l]), as_uint(expected.lane[l]), 0);
  }
  report(log, &tally);
}
