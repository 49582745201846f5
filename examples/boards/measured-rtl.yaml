# A board with the defects measured in the retroSoC NPU's RTL, and a waiver for each.
# Copy `known_defects` into the entry of your own board. docs/reference/conformance.md says what is still checked.
version: 1
imports:
  - harness.bench.drivers
targets:
  measured-rtl:
    resources:
      NpuBoard:
        port: retrosoc-mini
        kind: virtual
        memory_latency: {read: 1, write: 1}
        cpu_model: lp-1
        known_defects: &measured [all-measured]  # `python -m harness.virtual --list-defects` names them
      VirtualBoard:
        defects: *measured
    drivers:
      VirtualPowerDriver: {}
      VirtualResetDriver: {}
      SerialDriver: {}
      PyOCDDriver: {}
      NpuStrategy: {}
