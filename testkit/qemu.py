"""The example's QEMU boards, for tests."""

from pathlib import Path

import yaml

QEMU_BENCH = Path(__file__).parents[1] / "examples" / "boards" / "qemu.yaml"


def qemu_target(xlen, board=None, qemu=None):
    target = yaml.safe_load(QEMU_BENCH.read_text())["targets"][f"qemu-rv{xlen}"]
    target["resources"]["NpuBoard"] |= board or {}
    target["resources"]["QemuBoard"] |= qemu or {}
    return target
