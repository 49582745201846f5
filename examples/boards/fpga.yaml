# retroSoC's own FPGA board, the StarrySky V2. Never tried on hardware.
# Its SoC has no JTAG, so the runner goes into the flash; and its clock is whatever your Vivado project makes it.
# docs/how-to/bring-up.md has the steps.
#   hil flash --lg-env examples/boards/fpga.yaml --export runner.bin
#   hil doctor --lg-env examples/boards/fpga.yaml
version: 1
imports:
  - harness.bench.drivers
targets:
  fpga:
    resources:
      NpuBoard:
        port: retrosoc-mini
        # The real rate moves with the clock. From this one it stays within what any adapter can do, so that
        # `hil doctor` finds it. Then replace it with the `core_hz`, `timer_hz` and `baud` that doctor prints.
        baud: 115200
      # A 1.8 V adapter: its TX to pin AB16, its RX to AA16.
      USBSerialPort:
        match: {'@serial': 'A50285BI'}
    drivers:
      SerialDriver: {}
      # With no JTAG, only a power or reset driver brings back a hung core or NPU. The reset pin is AB11, active low.
      # ExternalPowerDriver: {cmd_on: uhubctl -l 1-1 -p 2 -a on, cmd_off: uhubctl -l 1-1 -p 2 -a off}
      # The FPGA loses its design with its power, so with a power driver put this in place of {}:
      #   {bitstream: retrosoc.bit, bitstream_command: 'openFPGALoader -c digilent {}'}
      NpuStrategy: {}
