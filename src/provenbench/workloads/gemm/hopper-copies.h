// Hopper's copy engine, and the ring of stages in local memory that it fills.

// A tensor map describes a matrix to the copy engine, which then moves boxes of it that are
// ROW_BYTES wide and swizzled. Past an edge, it reads zeros and writes nothing.
typedef struct { uint words[32]; } TensorMap;

#define SET_FIELD(field, type, value, ...) \
  HOPPER_DO("tensormap.replace.tile." field ".global.b1024." type " [%0], " value ";", "l"((size_t)map), ##__VA_ARGS__)

// The matrix is taken as 16-bit words. Its rows lie `pitch` bytes apart, a multiple of 16.
kernel void describe(global TensorMap *maps, const int index, global const uchar *buffer,
                     const ulong offset, const int rows, const ulong pitch, const int box_rows) {
  global TensorMap *map = maps + index;
  for (int word = 0; word < 32; word++) map->words[word] = 0;
  SET_FIELD("global_address", "b64", "%1", "l"((size_t)(buffer + offset)));
  SET_FIELD("rank", "b32", "1");  // two dimensions
  SET_FIELD("box_dim", "b32", "0, %1", "r"(ROW_BYTES / 2));
  SET_FIELD("box_dim", "b32", "1, %1", "r"(box_rows));
  SET_FIELD("global_dim", "b32", "0, %1", "r"((uint)(pitch / 2)));
  SET_FIELD("global_dim", "b32", "1, %1", "r"(rows));
  SET_FIELD("global_stride", "b64", "0, %1", "l"(pitch));
  SET_FIELD("element_stride", "b32", "0, 1");
  SET_FIELD("element_stride", "b32", "1, 1");
  SET_FIELD("elemtype", "b32", "1");      // u16
  SET_FIELD("swizzle_mode", "b32", "3");  // 128 bytes
  HOPPER_DO("fence.proxy.tensormap::generic.release.gpu;");
}

INLINE void acquire_map(global const TensorMap *map) {
  HOPPER_DO("{ .reg .b64 map; cvta.global.u64 map, %0; fence.proxy.tensormap::generic.acquire.gpu [map], 128; }",
            "l"((size_t)map));
}

// `box` counts boxes along a row. The barrier `full` counts the bytes that arrive.
INLINE void load_box(local uchar *to, global const TensorMap *map, int box, int row, uint full) {
  HOPPER_DO("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];",
            "r"(address_of(to)), "l"((size_t)map), "r"(box * (ROW_BYTES / 2)), "r"(row), "r"(full));
}

INLINE void store_box(global const TensorMap *map, int box, int row, local const uchar *from) {
  HOPPER_DO("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3]; cp.async.bulk.commit_group;",
            "l"((size_t)map), "r"(box * (ROW_BYTES / 2)), "r"(row), "r"(address_of(from)));
}

#define SYNC_WARP() HOPPER_DO("bar.warp.sync -1;")

// One item's place in the ring. Each stage has two barriers: it is full once its copies have landed,
// and empty once every multiplying warp has released it. `lap` is their parity.
typedef struct { local uchar *stages; uint barriers; int stage, lap; } Ring;
#define FULL(ring, stage) ((ring)->barriers + 16 * (stage))
#define EMPTY(ring, stage) (FULL(ring, stage) + 8)

INLINE void set_up(const Ring *ring) {
  for (int stage = 0; stage < STAGES; stage++)
    HOPPER_DO("mbarrier.init.shared::cta.b64 [%0], 1; mbarrier.init.shared::cta.b64 [%1], %2;",
              "r"(FULL(ring, stage)), "r"(EMPTY(ring, stage)), "r"(WARPS));
  HOPPER_DO("fence.proxy.async.shared::cta;");
}

INLINE void await(uint barrier, int lap) {
  uint done;
  do HOPPER("{ .reg .pred done; mbarrier.try_wait.parity.shared::cta.b64 done, [%1], %2; selp.u32 %0, 1, 0, done; }",
            : "=r"(done) : "r"(barrier), "r"(lap));
  while (!done);
}

INLINE local uchar *stage_to_fill(const Ring *ring) {
  await(EMPTY(ring, ring->stage), ring->lap ^ 1);
  HOPPER_DO("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;", "r"(FULL(ring, ring->stage)), "r"(STAGE_BYTES));
  return ring->stages + ring->stage * STAGE_BYTES;
}

INLINE local const uchar *filled_stage(const Ring *ring) {
  await(FULL(ring, ring->stage), ring->lap);
  return ring->stages + ring->stage * STAGE_BYTES;
}

// Move on, and return the stage that was left.
INLINE int advance(Ring *ring) {
  const int left = ring->stage;
  if (++ring->stage == STAGES) ring->stage = 0, ring->lap ^= 1;
  return left;
}

INLINE void release(const Ring *ring, int stage) {
  if (LANE == 0) HOPPER_DO("mbarrier.arrive.shared::cta.b64 _, [%0];", "r"(EMPTY(ring, stage)));
}
