// A stand-in for a kernel or a module, with Linux's tables of patch sites.
// -DLIVE gives the code as it runs, of the same size; -DREBUILT gives other code.
#ifdef __x86_64__
#define NOP ".byte 0x0f,0x1f,0x44,0,0"
#define CALL(target) "call " target
#define JUMP(target) ".byte 0xe9\n.long " target "-.-4"
#define ALTERNATIVE_REST ".short 0\n.byte 5,5"
#define CLOBBERS "memory"
#else
#define NOP "nop"
#define CALL(target) "bl " target
#define JUMP(target) "b " target
#define ALTERNATIVE_REST ".short 0\n.byte 4,4"
#define CLOBBERS "memory", "x30"
#endif

#ifdef LIVE
#define SITE(file, live) "1: " live "\n"
#else
#define SITE(file, live) "1: " file "\n"
#endif
#define ENTRY(table, fields) ".pushsection " table ",\"a\"\n" fields "\n.popsection"
#define APART __attribute__((noinline))

#define TRACED() \
  __asm__ volatile(SITE(CALL("hook"), NOP) ENTRY("__mcount_loc", ".quad 1b")::: CLOBBERS)
#define KEY(file, live, label) \
  __asm__ goto(SITE(file, live) ENTRY("__jump_table", ".long 1b-.,%l0-.\n.quad 0")::::label)
#define ALTERNATIVE(file, live) \
  __asm__ volatile(SITE(file, live) ENTRY(".altinstructions", ".long 1b-.,1b-.\n" ALTERNATIVE_REST)::: CLOBBERS)

volatile unsigned jiffies;

__attribute__((naked)) void hook(void) { __asm__("ret"); }
__attribute__((naked)) void asm_sysvec_timer(void) { __asm__("ret"); }

APART void charge(unsigned n) {
  TRACED();
#ifdef REBUILT
  jiffies *= 3;
#endif
  jiffies += n;
}

APART void schedule(unsigned n) {
  KEY(NOP, JUMP("%l0"), switched_on);
  jiffies ^= n;
switched_on:
  KEY(JUMP("%l0"), NOP, switched_off);
  jiffies -= 2;
switched_off:
  ALTERNATIVE(NOP, CALL("hook"));
  if (n % 3)
    charge(n);
  jiffies++;
}

APART void idle(unsigned n) {
  for (unsigned i = 0; i < n % 7; i++)
    jiffies += i;
}

int run(void) {
  for (unsigned i = 0; i < 150; i++) {
    schedule(i);
    idle(i);
  }
  return 0;
}

const char linux_banner[] = "Linux version 6.1.0 ";
#ifdef MODULE
__attribute__((section(".gnu.linkonce.this_module"))) char this_module[64];
__attribute__((section(".modinfo"))) const char modinfo[] = "name=stand_in";
__attribute__((section(".init.text"))) int init_module(void) { return run(); }
#endif
