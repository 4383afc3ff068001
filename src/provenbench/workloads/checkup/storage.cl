// Checks that a buffer holds one pattern, and writes the next. Each group takes `span` vectors.
// A pattern is a seed and a mask. Its words all differ, so a fault of addressing shows too.
#include "faults.h"

// `pattern_words` in storage.py is the same function.
static inline uint4 pattern_at(uint vector, uint2 pattern) {
  const uint4 mixed = (4 * vector + pattern.x + (uint4)(0, 1, 2, 3)) * 2654435761u;
  return mixed ^ mixed >> 15 ^ pattern.y;
}

kernel void turn_over(global uint4 *words, uint span, int checks, uint2 old, uint2 next, ulong offset,
                      global FaultLog *log) {
  Tally tally = {0};
  const uint first = get_group_id(0) * span;
  _Pragma("unroll 4") for (uint at = first + get_local_id(0); at < first + span; at += get_local_size(0)) {
    if (checks) {
      const union { uint4 all; uint lane[4]; } got = {words[at]}, expected = {pattern_at(at, old)};
      if (any(got.all != expected.all)) UNROLL for (int l = 0; l < 4; l++)
        if (got.lane[l] != expected.lane[l])
          count_wrong(&tally, got.lane[l], expected.lane[l], offset + 16 * (ulong)at + 4 * l);
    }
    words[at] = pattern_at(at, next);
  }
  if (tally.wrong) report(log, &tally);
}
