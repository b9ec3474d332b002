// Carries the kernel's programs inside evpack, so that there is no second file to install.
asm(".pushsection .rodata\n"
    ".balign 8\n"
    ".globl evpack_observer_begin, evpack_observer_end\n"
    ".hidden evpack_observer_begin, evpack_observer_end\n"
    "evpack_observer_begin:\n"
    ".incbin \"" EVPACK_CARRIED_FILE
    "\"\n"
    "evpack_observer_end:\n"
    ".popsection\n");
