// Every branch is written out, so that a test can count them: see test_record.py.
__asm__(".text; .globl _start; .type _start, %function\n"
#ifdef __x86_64__
        "_start: mov $3, %ebx\n"
        "again: call leaf\n"
        "back: dec %ebx\n"
        "loop: jne again\n"
        "lea -64(%rsp), %rdi; mov $40, %ecx\n"
        "fill: rep stosb\n"
        "mov $39, %eax; syscall\n"
        "hop: jmp next\n"
        "next: mov $60, %eax; xor %edi, %edi\n"
        "last: syscall\n"
        "leaf: ret\n"
#else
        "_start: mov x19, 3\n"
        "again: bl leaf\n"
        "back: sub x19, x19, 1\n"
        "loop: cbnz x19, again\n"
        "fill: nop\n"
        "mov x8, 172\n svc 0\n"
        "hop: b next\n"
        "next: mov x8, 93\n mov x0, 0\n"
        "last: svc 0\n"
        "leaf: ret\n"
#endif
);
