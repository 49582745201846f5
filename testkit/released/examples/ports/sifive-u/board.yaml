# Hart 0 of QEMU's sifive_u machine, a model of the HiFive Unleashed.
march: rv64imac
mabi: lp64
core_hz: 1000000000
timer_hz: 1000000
baud: 115200
patience: 60
memories:
  ddr: {base: 0x80000000, size: 0x8000000}
layout:
  runner: {base: 0x80000000, size: 0x40000}
  fast: {base: 0x80040000, size: 0x1000}
  module: {base: 0x80100000, size: 0x4000000}
