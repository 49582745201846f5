# A small NPU in SystemVerilog as a board: see docs/how-to/rtl.md.
version: 1
imports:
  - harness.bench.drivers
targets:
  tiny:
    resources:
      NpuBoard:
        port: retrosoc-mini
        npu_opcodes: [max_pool, clamp]
        npu_cycle_model: none
      VirtualBoard:
        rtl:
          sources: rtl
          top: tiny_npu
          apb_prefix: s_apb_
          axi_prefix: m_axi_
          # Names from rtl/tiny_pkg.sv switch its defects on.
          plusargs: []
        read_latency: 3
        back_pressure: 20
    drivers:
      VirtualPowerDriver: {}
      VirtualResetDriver: {}
      SerialDriver: {}
      PyOCDDriver: {}
      NpuStrategy: {}
