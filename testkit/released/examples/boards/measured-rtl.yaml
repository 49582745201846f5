# A board with the seven defects measured in the retroSoC NPU's RTL, and a waiver for each.
# Copy `known_defects` into the entry of your own board. docs/conformance.md says what is still checked.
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
        known_defects: &measured
          # Waived where the simulator predicts the very bytes and counters:
          - stale-pool-sums
          - pool-setup-from-previous
          - weight-minus-128
          - macs-accumulate
          # Jobs that meet the condition of these are not sent, and count as not checked:
          - stale-unaligned-store
          - wide-output
          - stale-row-gap
      VirtualBoard:
        defects: *measured
    drivers:
      VirtualPowerDriver: {}
      VirtualResetDriver: {}
      SerialDriver: {}
      PyOCDDriver: {}
      NpuStrategy: {}
