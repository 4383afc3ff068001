// NVIDIA's asynchronous copies, from Ampere on.

// Start a copy of GRAIN bytes to local memory. It writes zeros if `valid` is false.
#define SPELLED_(text) #text
#define SPELLED(text) SPELLED_(text)
#if GRAIN == 16
#define CACHING "cg"
#else
#define CACHING "ca"
#endif
#define START_COPY(to, from, valid)                                                        \
  __asm__ volatile("cp.async." CACHING ".shared.global [%0], [%1], " SPELLED(GRAIN) ", %2;"    \
               :: "r"((uint)(size_t)(to)), "l"((size_t)(from)), "r"((valid) ? GRAIN : 0) : "memory")
#define CLOSE_COPIES() __asm__ volatile("cp.async.commit_group;" ::: "memory")
#define AWAIT_COPIES(pending) __asm__ volatile("cp.async.wait_group %0;" :: "n"(pending) : "memory")
