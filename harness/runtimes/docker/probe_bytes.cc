// Carries the static probe inside evpack, so that there is no second file to install or to find.
asm(".pushsection .rodata\n"
    ".globl evpack_probe_begin, evpack_probe_end\n"
    ".hidden evpack_probe_begin, evpack_probe_end\n"
    "evpack_probe_begin:\n"
    ".incbin \"" EVPACK_CARRIED_FILE
    "\"\n"
    "evpack_probe_end:\n"
    ".popsection\n");
