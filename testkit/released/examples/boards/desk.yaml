# A retroSoC Mini on your desk, with a CMSIS-DAP probe and a USB serial adapter. Never tried on hardware.
# `hil discover` prints the two serial numbers; docs/bring-up.md goes from cables to a green run.
#   hil doctor --lg-env examples/boards/desk.yaml
version: 1
imports:
  - harness.bench.drivers
targets:
  desk:
    resources:
      NpuBoard:
        # The port folder gives the defaults: 24 MHz, 921,600 baud, IDCODE 0xdeadbeef and the memory map.
        port: retrosoc-mini
        # What `hil calibrate` prints goes here. Until then, stall cycles are not checked.
        # memory_latency: {read: 12, write: 6}
        # tolerance: {stall_cycles: 5}
      # Both by serial number, so that no neighbour on the hub is taken for this board. Keep the quotes.
      USBSerialPort:
        match: {'@serial': 'A50285BI'}
      # Off Linux, or by a link of udev's:
      # RawSerialPort: {port: /dev/serial/by-id/usb-FTDI_FT232R_USB_UART_A50285BI-if00-port0}
      CmsisDapProbe: {serial: 'E6614C311B4A8B2D'}
    drivers:
      SerialDriver: {}
      # Start slowly on loose wires; the TAP takes up to 10 MHz.
      PyOCDDriver: {frequency: 4000000}
      # For an FTDI or J-Link adapter, in place of CmsisDapProbe and PyOCDDriver:
      # RiscvOpenOCDDriver: {config: [interface/jlink.cfg], adapter_serial: '801012345'}
      # With no JTAG at all, leave all three out and put the runner in the flash: `hil flash --export FILE`.

      # Any of labgrid's power and reset drivers. With neither, nothing resets a hung NPU.
      # ExternalPowerDriver: {cmd_on: uhubctl -l 1-1 -p 2 -a on, cmd_off: uhubctl -l 1-1 -p 2 -a off}

      # An FPGA loses its design with its power, so it needs this in place of {}:
      #   {bitstream: retrosoc.bit, bitstream_command: 'openFPGALoader -c digilent {}'}
      NpuStrategy: {}
