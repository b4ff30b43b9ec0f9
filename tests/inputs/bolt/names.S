// Linked twice over, with and without SECOND, so that local names collide.
#include "macros.inc"
  .text
#ifndef SECOND
  .file "first.c"
function _start
  ret
end _start

function odd
.Lodd:
  ret
end odd

// Local symbols come first in the table, so the local name is the function's.
function public_name
function private_name, local
  ret
end public_name
end private_name

function weak_name, weak
  ret
end weak_name

// Any symbol in code starts a function.
no_type:
  ret

function twin, local
.Lfirst_twin:
  ret
end twin
#else
  .file "second.c"
function twin, local
.Lsecond_twin:
  ret
end twin
#endif
