// Listed as gcc does: a function, then its fragment.
#ifdef SECOND
.file "second.c"
#else
.file "first.c"
#endif

.type twin, @function
twin:
  jne twin.cold
  ret
.size twin, . - twin

.type twin.cold, @function
twin.cold:
  ud2
.size twin.cold, . - twin.cold

#ifndef SECOND
.globl _start
.type _start, @function
_start:
  call twin
  ud2
.size _start, . - _start
#endif
