// lld turns a call of an undefined weak function into a call of the next instruction.
#include "../bolt/macros.inc"

.weak absent

function _start
  cbz x0, 1f
  bl absent
1:
  ret
end _start
