SECTIONS {
  . = 0xffffffff81000000;
  .text : { _text = .; *(.text*) }
  . = ALIGN(4096);
  .rodata : { *(.rodata*) }
  __ksymtab : { QUAD(0) }
  __ksymtab_gpl : { QUAD(0) }
}
