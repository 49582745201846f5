# retroSoC's Verilator model, through OpenOCD on its remote_bitbang port. Tried only with the virtual
# board in the model's place. Start the model first, with `--jtag-port 9824` and a long `--sim-time`.
#   hil doctor --lg-env examples/boards/verilator.yaml
#
# The model's top level brings out JTAG but no UART0. Bridge the UART's two pins to a TCP port or a
# pseudo-terminal in the test bench, at the bit time below. Without that, doctor ends at `uart`.
# hil_pins.h does that, and simulated.yaml also starts the model: see docs/how-to/simulated-soc.md.
# To test the NPU's RTL alone, --npu-command is much quicker: see docs/how-to/cosim.md.
version: 1
imports:
  - harness.bench.drivers
targets:
  verilator:
    resources:
      NpuBoard:
        port: retrosoc-mini
        # Its time is not the host's, so clocks are compared only with one another.
        kind: simulated
        # 16 clocks a bit, the fewest that the UART takes.
        baud: 1500000
        # The bridge must send two stop bits at this rate: see docs/reference/link.md.
        stop_bits: 2
        # The seconds that a reply may be late, and more for one that waits for the NPU.
        reply_timeout: 600
        npu_timeout: 3600
      NetworkSerialPort: {host: 127.0.0.1, port: 9825, protocol: raw}
      # For a pseudo-terminal instead:
      # RawSerialPort: {port: /dev/pts/7}
    drivers:
      SerialDriver: {}
      RiscvOpenOCDDriver:
        bitbang_host: 127.0.0.1
        bitbang_port: 9824
      # There is no power switch or reset line, so only starting the model again resets its NPU.
      NpuStrategy: {}
