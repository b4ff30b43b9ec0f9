# The padding before `2:` is a block of its own, and llvm-bolt removes its nops. It cannot follow
# the indirect jump, so it leaves the block in place, empty.

        .text
        .globl  run
        .type   run, @function
run:
        .cfi_startproc
        mov     $40, %ecx
1:      mov     $3, %edx
        test    $3, %cl
        jz      3f
#ifdef PADDED
        .nops   8
#endif
2:      dec     %edx
        jnz     2b
3:      dec     %ecx
        jnz     1b
        lea     4f(%rip), %rax
        jmp     *%rax
4:      xor     %eax, %eax
        ret
        .cfi_endproc
        .size   run, . - run
