/* The runner's sections. A board's link.ld includes this once it has the regions RUNNER and FAST. */
ENTRY(_start)

SECTIONS
{
    .text : { KEEP(*(.text.start)) *(.text .text.* .rodata .rodata.* .srodata .srodata.*) . = ALIGN(8); } > RUNNER
    /* This is copied at every start, which gives a user's driver its variables' initial values too. */
    .fast : { hil_fast_start = .; *(.fast) *hal/driver.o(.data .data.* .sdata .sdata.*) . = ALIGN(8); hil_fast_end = .; } > FAST AT > RUNNER
    hil_fast_source = LOADADDR(.fast);
    .fast_bss (NOLOAD) : { *(.fast_bss) } > FAST AT > FAST
    .data : { *(.data .data.* .sdata .sdata.*) } > RUNNER AT > RUNNER
    .bss (NOLOAD) : ALIGN(64) {
        *(.bss.uncleared)
        . = ALIGN(64);
        hil_bss_start = .;
        *(.bss .bss.* .sbss .sbss.* COMMON)
        . = ALIGN(64);
        hil_bss_end = .;
        . += 16K;
        hil_stack_top = .;
    } > RUNNER AT > RUNNER
    /DISCARD/ : { *(.eh_frame .note .note.*) }
}

ASSERT(SIZEOF(.data) == 0, "the runner restarts without being loaded again, so it may have no initialised variables")
