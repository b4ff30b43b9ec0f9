// The linker drops this function, and leaves its DWARF at address 0.
void unused(volatile int *place) { *place = 1; }
