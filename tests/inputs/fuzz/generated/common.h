typedef unsigned u32;
typedef u32 (*step)(u32 x, u32 depth);
extern volatile u32 sink;
extern u32 fuel, escapes, cells[64];
/* Every call that may close a cycle is guarded by this. */
#define AGAIN (depth && fuel && fuel--)
#ifdef __clang__
#define MUSTTAIL __attribute__((musttail))
#else
#define MUSTTAIL
#endif
#ifdef __cplusplus
#define C_LINKAGE extern "C"
#else
#define C_LINKAGE extern
#endif

u32 f0(u32 x, u32 depth);
u32 f1(u32 x, u32 depth);
u32 f2(u32 x, u32 depth);
u32 f3(u32 x, u32 depth);
u32 f4(u32 x, u32 depth);
u32 f5(u32 x, u32 depth);
u32 f6(u32 x, u32 depth);
extern step steps[4];
