/* As on AArch64, a header lies between _text and _stext. */
SECTIONS {
  . = BASE;
  .text : { _text = .; . += 4096; _stext = .; *(.text*) }
  . = ALIGN(4096);
  .rodata : { *(.rodata*) }
  __ksymtab : { QUAD(0) }
  __ksymtab_gpl : { QUAD(0) }
  . = ALIGN(4096);
  .bss : { *(.bss*) }
}
