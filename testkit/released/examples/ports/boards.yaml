# A board that npu-hil does not ship: the folder beside this file is its port. See docs/porting.md.
version: 1
imports:
  - harness.bench.drivers
targets:
  unleashed:
    resources:
      NpuBoard: {port: sifive-u, kind: emulated}
      QemuBoard: {machine: sifive_u}
    drivers:
      QemuPowerDriver: {}
      SerialDriver: {}
      NpuStrategy: {}
