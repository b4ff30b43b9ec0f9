// The `adr` has nearly 0xfff where an `add` has its immediate. `victim` covers that address.
.globl _start, victim
.hidden __ehdr_start
.fill 32, 4, 0xd503201f // Moves the `adr`, so that its bits give no multiple of 4.
.type _start, %function
_start:
  adrp x0, __ehdr_start
  add x0, x0, :lo12:__ehdr_start
  bl victim
  ret
.size _start, . - _start

.type victim, %function
victim:
  cbz x0, 1f
  sub x0, x0, 1
  b victim
1:
.rept 1024
  add x0, x0, 1
.endr
  ret
.size victim, . - victim
