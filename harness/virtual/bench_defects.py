"""What can be wrong with a bench, apart from its NPU."""

STUCK_DATA_LINE = 5
STUCK_ADDRESS_BIT = 22
CLOCK_DIVISOR = 3

BENCH_DEFECTS = {
    "jtag-open": "the JTAG cable is not connected",
    "wrong-idcode": "the JTAG cable is on another chip's header",
    "jtag-busy": "the debug module often answers busy",
    "jtag-needs-trst": "after every power-on, not one in twelve, JTAG is stuck until TRST is pulsed",
    "ram-data-line": f"the SDRAM's data line {STUCK_DATA_LINE} is stuck low",
    "ram-address-line": f"bit {STUCK_ADDRESS_BIT} of the SDRAM's byte address is stuck low",
    "uart-rx-open": "nothing that the host sends reaches the board",
    "uart-wrong-baud": "the core, the UART and the timer run at a third of their stated clock",
    "cycle-counter-stopped": "mcycle never counts",
    "npu-absent": "the design has no NPU",
    "flash-write-protected": "every block of the flash is locked, and so is its status register",
    "boot-noise": "the UART's line carries noise after each power-on and reset",
}
