// Hopper's Tensor Memory Accelerator (TMA), and the pipeline in local memory that it fills.

// A tensor map describes a matrix to TMA, which then copies boxes of it that are ROW_BYTES wide and
// swizzled. Past the matrix's edge, TMA reads zeros and writes nothing.
typedef struct { uint words[32]; } TensorMap;

#define SET_FIELD(field, type, value, ...) \
  HOPPER_DO("tensormap.replace.tile." field ".global.b1024." type " [%0], " value ";", "l"((size_t)map), ##__VA_ARGS__)

// Writes a tensor map of 16-bit words. The rows lie `pitch` bytes apart, a multiple of 16.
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

// `box` is the box's index along a row. The mbarrier `full` counts the bytes that arrive.
INLINE void tma_load(local uchar *to, global const TensorMap *map, int box, int row, uint full) {
  HOPPER_DO("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];",
            "r"(shared_address(to)), "l"((size_t)map), "r"(box * (ROW_BYTES / 2)), "r"(row), "r"(full));
}

INLINE void tma_store(global const TensorMap *map, int box, int row, local const uchar *from) {
  HOPPER_DO("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3]; cp.async.bulk.commit_group;",
            "l"((size_t)map), "r"(box * (ROW_BYTES / 2)), "r"(row), "r"(shared_address(from)));
}

#define SYNC_WARP() HOPPER_DO("bar.warp.sync -1;")

// A thread's position in the pipeline, with the mbarriers' phase parity. Each stage has two
// mbarriers: it is full once its copies have arrived, and empty once every consumer released it.
typedef struct { local uchar *stages; uint barriers; int stage, phase; } Pipeline;
#define FULL(pipeline, stage) ((pipeline)->barriers + 16 * (stage))
#define EMPTY(pipeline, stage) (FULL(pipeline, stage) + 8)

INLINE void init_barriers(const Pipeline *pipeline) {
  for (int stage = 0; stage < STAGES; stage++)
    HOPPER_DO("mbarrier.init.shared::cta.b64 [%0], 1; mbarrier.init.shared::cta.b64 [%1], %2;",
              "r"(FULL(pipeline, stage)), "r"(EMPTY(pipeline, stage)), "r"(WARPS));
  HOPPER_DO("fence.proxy.async.shared::cta;");
}

INLINE void wait_barrier(uint barrier, int phase) {
  uint done;
  do HOPPER("{ .reg .pred done; mbarrier.try_wait.parity.shared::cta.b64 done, [%1], %2; selp.u32 %0, 1, 0, done; }",
            : "=r"(done) : "r"(barrier), "r"(phase));
  while (!done);
}

INLINE local uchar *producer_acquire(const Pipeline *pipeline) {
  wait_barrier(EMPTY(pipeline, pipeline->stage), pipeline->phase ^ 1);
  HOPPER_DO("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;", "r"(FULL(pipeline, pipeline->stage)), "r"(STAGE_BYTES));
  return pipeline->stages + pipeline->stage * STAGE_BYTES;
}

INLINE local const uchar *consumer_wait(const Pipeline *pipeline) {
  wait_barrier(FULL(pipeline, pipeline->stage), pipeline->phase);
  return pipeline->stages + pipeline->stage * STAGE_BYTES;
}

// Moves to the next stage, and returns the previous stage.
INLINE int advance(Pipeline *pipeline) {
  const int previous = pipeline->stage;
  if (++pipeline->stage == STAGES) pipeline->stage = 0, pipeline->phase ^= 1;
  return previous;
}

INLINE void release(const Pipeline *pipeline, int stage) {
  if (LANE == 0) HOPPER_DO("mbarrier.arrive.shared::cta.b64 _, [%0];", "r"(EMPTY(pipeline, stage)));
}
