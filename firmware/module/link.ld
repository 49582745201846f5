INCLUDE layout.ld
ENTRY(hil_module_main)

SECTIONS
{
    .text : {
        KEEP(*(.header))
        KEEP(*(.facts))
        *(.text .text.*)
        /* NPU cycles depend on where a burst meets a 4 KiB line, so each of a plan's regions starts on one. */
        . = ALIGN(DEFINED(hil_plan) ? 4096 : 8);
        *(.rodata.rs_*_npu_weights)
        . = ALIGN(DEFINED(hil_plan) ? 4096 : 8);
        *(.rodata.rs_*_npu_params)
        . = ALIGN(64);
        *(.rodata .rodata.* .srodata .srodata.*)
        . = ALIGN(8);
        hil_harness_start = .;
        *(.harness.text .harness.rodata)
        . = ALIGN(8);
        hil_constants_end = .;
        *(.data .data.* .sdata .sdata.*)
        . = ALIGN(8);
    } > MODULE
    .bss (NOLOAD) : ALIGN(64) {
        hil_bss_start = .;
        *(.bss .bss.* .sbss .sbss.* COMMON)
        . = ALIGN(64);
        hil_bss_end = .;
    } > MODULE
    /DISCARD/ : { *(.eh_frame .note .note.*) }
}
