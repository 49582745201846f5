# The board that is used when there is no bench file.
# Stored baselines rest on its timing, which must therefore stay as it is.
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
