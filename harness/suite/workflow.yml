# Runs the tests of this folder, which must be the root of its repository.
name: NPU tests

on: [push, pull_request]

permissions:
  contents: read

jobs:
  test:
    # A fork's code must not run on your bench.
    if: github.event_name != 'pull_request' || github.event.pull_request.head.repo.full_name == github.repository
    # A virtual board runs anywhere. For a physical one, name the runner that it is wired to.
    runs-on: @RUNNER@
    timeout-minutes: 60
    env:
      # Where the copy of npu-hil that wrote this file came from.
      NPU_HIL: @REQUIREMENT@
    steps:
      - uses: actions/checkout@v7

      - name: Install
        run: |
          if ! command -v riscv64-unknown-elf-gcc; then
            sudo apt-get update && sudo apt-get install -y gcc-riscv64-unknown-elf
          fi
          python3 -m venv .venv
          .venv/bin/pip install "$NPU_HIL"
          .venv/bin/pip install --only-binary :all: tflite-micro || echo "Plans will not be checked against their models."

      - name: Test
        run: .venv/bin/pytest --lg-env boards.yaml --junitxml junit.xml

      # Naming the commit keeps an older run out of the summary if this one never started.
      - name: Report
        if: ${{ !cancelled() }}
        run: .venv/bin/hil export --format markdown --run "$GITHUB_SHA" >> "$GITHUB_STEP_SUMMARY"

      - name: Keep reproducers, wrong tensors and logs
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: npu-hil
          include-hidden-files: true
          path: |
            junit.xml
            .hil/runs
