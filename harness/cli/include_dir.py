"""`hil include-dir`."""

from harness.folders import PINS_INCLUDE


def include_dir() -> None:
    """Print the folder of hil_pins.h, with which a simulated SoC serves its UART and JTAG."""
    print(PINS_INCLUDE)
