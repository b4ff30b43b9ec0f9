// Never run.
  .arch armv8.8-a+sve+crc+fp16
  .globl _start
_start:
  paciasp
  bl _start
  blr x1
  b.ne later
  cbz x0, _start
  tbnz w0, #3, later
  b later
later:
  br x16
  ret
  svc #0
  .word 0xffffffff
extensions:
  retaa
  braa x1, x2
  blraaz x1
  ldadd x1, x2, [x3]
  crc32b w1, w2, w3
  fadd h0, h1, h2
  ptrue p0.b
