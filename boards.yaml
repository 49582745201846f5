# The bench, as a labgrid environment. As shipped it is one virtual retroSoC Mini with slow memory.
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
        # With these stated, stall cycles and CPU windows are checked too.
        memory_latency: {read: 12, write: 6, read_gap: 1, write_gap: 1,
                         memories: {sram: {read: 3, write: 2}, flash: {read: 40, read_gap: 15}}}
        cpu_model: hazard3
        cpu_wait_states: {sram: 7, sdram: 15, flash: 40, registers: 8}
      # The memory that the virtual board really has. Its core is the one stated above.
      VirtualBoard: {read_latency: 12, write_latency: 6, read_gap: 1, write_gap: 1,
                     latencies: {sram: {read: 3, write: 2}, flash: {read: 40, read_gap: 15}}}
    drivers:
      VirtualPowerDriver: {}
      VirtualResetDriver: {}
      SerialDriver: {}
      PyOCDDriver: {}
      NpuStrategy: {}
