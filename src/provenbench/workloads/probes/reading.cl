// Each group adds up WORDS words, in vectors of WIDTH, and multiplies the sum by `factor`.
// From global memory, it reads one of CHUNKS chunks once. From local memory, it reads a copy of
// the first chunk ROUNDS times; `volatile` keeps the compiler from reading it only once.
#define JOIN_(a, b) a##b
#define JOIN(a, b) JOIN_(a, b)
typedef JOIN(uint, WIDTH) vec;
#define VECTORS (WORDS / WIDTH)

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void probe(
    global const vec *restrict words, global const uint *factor, global uint *sums) {
  local uint parts[ITEMS];
  const int item = get_local_id(0);
  union { vec all; uint lane[WIDTH]; } sum = {(vec)(0)};
#if ROUNDS
  local volatile vec copy[VECTORS];
  for (int at = item; at < VECTORS; at += ITEMS) copy[at] = words[at];
  barrier(CLK_LOCAL_MEM_FENCE);
  vec even = 0, odd = 0;
  for (int round = 0; round < ROUNDS; round++)
    _Pragma("unroll 4") for (int at = 0; at < VECTORS; at += 2 * ITEMS) {
      even += copy[at + item];
      odd += copy[at + item + ITEMS];
    }
  sum.all = even + odd;
#else
  // Reads STREAMS addresses at once, since one stream cannot fill a CPU core's queue of misses.
  global const vec *chunk = words + get_group_id(0) % CHUNKS * VECTORS + item;
  _Pragma("unroll 2") for (int at = 0; at < VECTORS / STREAMS; at += ITEMS)
    _Pragma("unroll") for (int s = 0; s < STREAMS; s++) sum.all += chunk[at + s * (VECTORS / STREAMS)];
#endif
  uint total = 0;
  for (int lane = 0; lane < WIDTH; lane++) total += sum.lane[lane];
  parts[item] = total;
  for (int stride = ITEMS / 2; stride; stride /= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (item < stride) parts[item] += parts[item + stride];
  }
  if (!item) sums[get_group_id(0)] = parts[0] * *factor;
}
