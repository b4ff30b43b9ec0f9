// Takes the address of the ELF header, as allocators, unwinders and static PIEs do.
extern __attribute__((visibility("hidden"))) char __ehdr_start[];

__attribute__((used)) char *header(void) { return __ehdr_start; }
