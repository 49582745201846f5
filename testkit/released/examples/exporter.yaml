## What a lab host offers: one group for each board. The exporter reads this as a template, in which a line
## that starts with one hash is a statement. So comments start with two.
##
##   hil probe-server --probe E6614103E7176A23 --port 4441 --listen 0.0.0.0    once for each probe
##   labgrid-exporter --coordinator lab.example.com examples/exporter.yaml
##
## Then, once for each board:
##
##   labgrid-client -p mini-1 create
##   labgrid-client -p mini-1 add-match '*/mini-1/*'
##   labgrid-client -p mini-1 set-tags board=retrosoc-mini
##
## Neither ser2net nor the probe server asks for a password: keep the host on a network that you trust.

mini-1:
  ## The exporter serves this through ser2net while the place is acquired.
  ## `hil discover` lists the serial numbers of ports and probes.
  USBSerialPort:
    match:
      ID_SERIAL_SHORT: A50285BI
    speed: 921600
  ## Passed on as it stands: where `hil probe-server` listens.
  NetworkCmsisDapProbe:
    host: "{{ hostname }}"
    port: 4441

mini-2:
  RawSerialPort:
    port: /dev/serial/by-id/usb-FTDI_FT232R_USB_UART_A50285CK-if00-port0
    speed: 921600
  NetworkCmsisDapProbe:
    host: "{{ hostname }}"
    port: 4442
  ## A switched outlet, for NetworkPowerDriver.
  NetworkPowerPort:
    model: netio
    host: pdu.example.com
    index: 2
