# QEMU's virt machine as two boards with no NPU. Plans run on the portable engine.
#   pytest --lg-env examples/boards/qemu.yaml
#   hil run model.tflite --random 5 --lg-env examples/boards/qemu.yaml --board qemu-rv64
version: 1
imports:
  - harness.bench.drivers
targets:
  qemu-rv32:
    resources:
      NpuBoard: {port: qemu-virt, kind: emulated}
      QemuBoard: {machine: virt}
    drivers:
      QemuPowerDriver: {}
      SerialDriver: {}
      NpuStrategy: {}
  qemu-rv64:
    resources:
      # `march` also chooses between qemu-system-riscv32 and qemu-system-riscv64.
      NpuBoard: {port: qemu-virt, kind: emulated, march: rv64imac, mabi: lp64}
      QemuBoard: {machine: virt}
    drivers:
      QemuPowerDriver: {}
      SerialDriver: {}
      NpuStrategy: {}
