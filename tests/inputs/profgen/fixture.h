#define NOINLINE __attribute__((noinline))
#define INLINE static inline __attribute__((always_inline))
#define ROLLED _Pragma("clang loop unroll(disable) vectorize(disable)")

// Stores to it keep branches and calls from being optimized away.
static volatile unsigned sink;
