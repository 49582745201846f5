# Boards of a shared lab, as labgrid places. examples/exporter.yaml is the other end; docs/lab.md explains both.
#   hil run model.tflite --random 20 --lg-env examples/boards/remote.yaml --board any-mini
#   pytest --lg-env examples/boards/remote.yaml -n 2
# A run waits for its place, acquires it, and releases it however it ends.
version: 1
imports:
  - harness.bench.drivers
options:
  # Default: LG_COORDINATOR, else 127.0.0.1:20408.
  # coordinator_address: lab.example.com:20408
  # The seconds that a run waits for its turn.
  board_wait: 1800
targets:
  any-mini:
    resources:
      # Whichever place with these tags is free first. Reports name the one that was used.
      TaggedPlace:
        tags: {board: retrosoc-mini}
      # The serial port and the probe come from the exporter. What the board is, is said here.
      NpuBoard: {port: retrosoc-mini}
    drivers: &drivers
      SerialDriver: {}
      PyOCDDriver: {}
      # With a NetworkPowerPort in the place, recovery can also cycle the power:
      # NetworkPowerDriver: {}
      NpuStrategy: {}
  mini-2:
    resources:
      # One particular place, by name or alias.
      RemotePlace: {name: mini-2}
      NpuBoard: {port: retrosoc-mini}
    drivers: *drivers
