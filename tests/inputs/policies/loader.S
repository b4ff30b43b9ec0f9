// What the loader relocates: a pointer into a function, and the slot of an ifunc.
#include "../bolt/macros.inc"

function pointed_into
  inc %eax
.Linside:
  call chosen@PLT
  ret
end pointed_into

function resolver
  lea pointed_into(%rip), %rax
  ret
end resolver

.type chosen, %gnu_indirect_function
.set chosen, resolver

.data
.quad .Linside
