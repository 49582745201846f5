/* Every hart starts here. All but the first go to sleep. */
    .section .text.start, "ax"
    .globl _start
_start:
    csrci mstatus, 8
    csrr t0, mhartid
    bnez t0, park
    tail hil_enter
park:
    wfi
    j park
