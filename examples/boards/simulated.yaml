# Your own simulation of a whole SoC, which the harness builds, starts, power-cycles and ends.
# See docs/how-to/simulated-soc.md.
#   hil doctor --lg-env examples/boards/simulated.yaml
version: 1
imports:
  - harness.bench.drivers
targets:
  simulated:
    resources:
      NpuBoard:
        port: retrosoc-mini
      SimulatedBoard:
        # Run by the shell in this file's folder, with HIL_UART_PORT, HIL_JTAG_PORT and HIL_INCLUDE set.
        command: make -s obj_dir/Vmy_soc && obj_dir/Vmy_soc
    drivers:
      SimulatorPowerDriver: {}
      SerialDriver: {}
      RiscvOpenOCDDriver: {}
      NpuStrategy: {}
