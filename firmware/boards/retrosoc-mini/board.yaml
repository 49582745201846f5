# The retroSoC Mini's LP core (Hazard3), as it comes out of reset. A bench file may override any key.
march: rv32imac
mabi: ilp32
core_hz: 24000000
timer_hz: 1000000
baud: 921600
npu_base: 0x1001b000
npu_hz: 72000000
npu_reset_register: 0x2000a224
test_status_register: 0x1000b084
idcode: 0xdeadbeef
memories:
  flash: {base: 0x00000000, size: 0x1000000, kind: flash}
  sram: {base: 0x30000000, size: 0x8000}
  sdram: {base: 0x38000000, size: 0x4000000}
# The lowest 16 MiB of SDRAM stay free for raw jobs, whose addresses are absolute.
layout:
  runner: {base: 0x39000000, size: 0x100000}
  module: {base: 0x39100000, size: 0x2f00000}
  fast: {base: 0x30007000, size: 0x1000}
defines:
  # 1 moves the core and the UART to the NPU's clock; set core_hz to match.
  CLOCK_SELECT: 0
