# What `pytest --lg-env boards.yaml` runs on each board. Paths are relative to this file.
version: 1

workloads:
  # A small digit classifier that ships with npu-hil, with 40 labelled inputs.
  - name: digits
    model: builtin:digits
    min_top1: 0.85

  # The MLPerf Tiny models are downloaded on first use and run on seeded random inputs.
  # With HIL_DATA set, models and real inputs come from that folder instead.
  - name: kws
    model: mlperf-tiny:kws

  - name: vww
    model: mlperf-tiny:vww

  - name: resnet
    model: mlperf-tiny:resnet

  - name: anomaly
    model: mlperf-tiny:anomaly

  # Add your own like this:
  #
  # - name: gestures
  #   model: models/gestures.tflite   # or a package folder
  #   inputs: data/gestures           # .bin, images, .npy, .npz or CSV; or `random: 20`
  #   min_top1: 0.85                  # fail below this share of right answers
  #   boards: [main]                  # default: every board
  #   arena: tight                    # test the plan that `hil compile` deploys
  #
  # - name: regression
  #   jobs: reproducers/stale-sums.jsonl
