// How a kernel reports wrong values, and the compute unit that it ran on. faults.py reads this.
#define UNROLL _Pragma("unroll")
#define JOIN_(a, b) a##b
#define JOIN(a, b) JOIN_(a, b)

typedef struct { ulong unit, got, expected, place; } Example;
typedef struct {
  uint reports;      // how many work-items have seen a wrong value
  uint pinned_core;  // set by the host while all of a CPU's threads are on one core
  uint wrong[MAX_UNITS], has_run[MAX_UNITS];
  Example examples[MAX_EXAMPLES];
} FaultLog;

static inline uint compute_unit(global const FaultLog *log) {
  uint unit = log->pinned_core;
#if CAPABILITY
  __asm__ volatile("mov.u32 %0, %%smid;" : "=r"(unit));
#elif defined(__x86_64__)
  if (unit == UNKNOWN_UNIT) {  // Linux keeps the core's number in the low 12 bits of TSC_AUX
    __asm__ volatile("rdtscp" : "=c"(unit) : : "eax", "edx");
    unit &= 0xFFF;
  }
#endif
  return min(unit, (uint)UNKNOWN_UNIT);
}

// A work-item counts its wrong values in registers, and keeps the last as an example.
typedef struct { uint wrong; ulong got, expected, place; } Tally;

static inline void count_wrong(Tally *tally, ulong got, ulong expected, ulong place) {
  *tally = (Tally){tally->wrong + 1, got, expected, place};
}

// Every work-item calls this once, at its end.
static inline void report(global FaultLog *log, const Tally *tally) {
  if (!tally->wrong && get_local_id(0)) return;
  const uint unit = compute_unit(log);
  if (!log->has_run[unit]) log->has_run[unit] = 1;
  if (!tally->wrong) return;
  atomic_add(log->wrong + unit, tally->wrong);
  const uint number = atomic_inc(&log->reports);
  if (number < MAX_EXAMPLES)
    log->examples[number] = (Example){unit, tally->got, tally->expected, tally->place};
}
