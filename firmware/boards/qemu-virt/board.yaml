# QEMU's virt machine, as RV32. For RV64 a bench file sets `march: rv64imac` and `mabi: lp64`.
march: rv32imac
mabi: ilp32
# Under `-icount shift=0` an instruction takes one nanosecond and counts as one cycle.
core_hz: 1000000000
timer_hz: 10000000
# The line has no rate of its own; the harness times its resends by this one.
baud: 115200
# The host runs fewer instructions a second than that.
reply_timeout: 60
memories:
  dram: {base: 0x80000000, size: 0x8000000}
layout:
  runner: {base: 0x80000000, size: 0xf0000}
  fast: {base: 0x800f0000, size: 0x10000}
  module: {base: 0x80100000, size: 0x6f00000}
