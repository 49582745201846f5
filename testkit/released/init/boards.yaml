# The bench, as a labgrid environment. As shipped it is one virtual retroSoC Mini.
# `hil discover` writes a starting file for a board on your desk.
version: 1
imports:
  - harness.bench.drivers
targets:
  virtual:
    resources:
      NpuBoard:
        port: retrosoc-mini
        kind: virtual
        # With these two stated, stall cycles and CPU windows are checked too.
        memory_latency: {read: 1, write: 1}
        cpu_model: lp-1
      VirtualBoard: {}
    drivers:
      VirtualPowerDriver: {}
      VirtualResetDriver: {}
      SerialDriver: {}
      PyOCDDriver: {}
      NpuStrategy: {}
