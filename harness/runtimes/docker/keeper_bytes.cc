// Carries the static keeper inside evpack, so that there is no second file to install or to find.
asm(".pushsection .rodata\n"
    ".globl evpack_keeper_begin, evpack_keeper_end\n"
    ".hidden evpack_keeper_begin, evpack_keeper_end\n"
    "evpack_keeper_begin:\n"
    ".incbin \"" EVPACK_CARRIED_FILE
    "\"\n"
    "evpack_keeper_end:\n"
    ".popsection\n");
