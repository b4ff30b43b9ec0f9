#define FUNCTION(name) .globl name; .type name, @function; name
#define END(name) .size name, . - name

FUNCTION(_start):
  test %edi, %edi
  call choose
  ud2
END(_start)

FUNCTION(choose):
  jne other
  ret
END(choose)

FUNCTION(other):
  ret
END(other)

.p2align 8, 0xcc
