# Never run. Each label starts a new sweep.
  .text
  nop                     # Before the first symbol: not code.
  .globl _start
_start:
  lock incl (%rax)
  xacquire lock addl %eax, (%rdi)
  xrelease movl %eax, (%rdi)
  pause
  rep stosq
  rep ret
  syscall
  notrack jmp *%rax
  call *8(%rax)
  call _start
  loop _start
  xbegin _start
  jmp _start
  ud2
data:
  .byte 0x06              # No such opcode.
  .byte 0x0f, 0x04
  .byte 0x0f, 0x38, 0xff
  .byte 0xfe, 0x7c, 0x24, 0x08  # A good opcode with a bad extension.
  .byte 0xc5, 0xb8, 0x22
  ret
overrun:
  .byte 0xb8              # A mov that takes its operand from the next symbol's bytes.
next:
  nop; nop; nop; nop
  ret

  .section .plt, "ax"
stub:
  jmp *(%rax)
