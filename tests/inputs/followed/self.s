# `descend` calls itself, and `maybe` starts with a conditional tail call.
.text
.globl _start, descend, maybe, other
.type _start,@function
_start:
  call descend
  call maybe
  ud2
.size _start,.-_start

.type descend,@function
descend:
  dec %edi          # +0
  je 1f             # +2
  call descend      # +4
1:ret               # +9
.size descend,.-descend

.type maybe,@function
maybe:
  jne other
  inc %eax
  ret
.size maybe,.-maybe

.type other,@function
other:
  ret
.size other,.-other
