"""Test data: our own RTL measurements, and other people's files, which the project may not hold."""

import functools
import json
import lzma
import tempfile
from pathlib import Path
from typing import Any

from harness.workloads.models.downloads import MLPERF_TINY, PinnedModel, Unavailable, data_path, obtain

ROOT = Path(__file__).resolve().parents[1]

_GITHUB = "https://raw.githubusercontent.com"
_MICRO = f"{_GITHUB}/tensorflow/tflite-micro/90b983c2b3f1480642e040bbd2ddb37b998f3424/tensorflow/lite/micro"
_MLTK = f"{_GITHUB}/SiliconLabs/mltk/a071446ed509116a36afcdc4a7629e989253f262"
_WAKE_WORDS = f"{_GITHUB}/esphome/micro-wake-word-models/05b65922cc433c9df13e98e32a7fe520758c837e"
_PINNED = {
    model.file.removesuffix(".tflite"): model
    for model in (
        *MLPERF_TINY.values(),
        PinnedModel(
            f"{_MICRO}/examples/hello_world/models/hello_world_int8.tflite",
            "505ee4fae7fa46ab67bea4c08b4969eb3eb8b9114c50595ec4a29d9a27993202",
        ),
        PinnedModel(
            f"{_MICRO}/examples/micro_speech/models/micro_speech_quantized.tflite",
            "09e5e2a9dfb2d8ed78802bf18ce297bff54281a66ca18e0c23d69ca14f822a83",
            saved_as="micro_speech.tflite",
        ),
        PinnedModel(
            f"{_MLTK}/cpp/shared/apps/image_classifier/config/tflite/rock_paper_scissors.tflite",
            "b817435d89dde371e9b90c5f0ed5565824dad9718de205a0643dd01ac55190e4",
            saved_as="mltk_rock_paper_scissors.tflite",
        ),
        PinnedModel(
            f"{_WAKE_WORDS}/models/v2/vad.tflite",
            "7aa4db6d5fb7c5358609f6931e7847d303c16a43d178638bc14104f50d7eff5f",
            saved_as="microwakeword_vad.tflite",
        ),
    )
}
STATELESS_MODELS = sorted({*_PINNED, "mltk_kws_mobilenetv2"} - {"microwakeword_vad"})

_unpacked = tempfile.TemporaryDirectory(prefix="rtl-measurements-")


class MissingDataError(Exception):
    """Somebody else's file is neither in $HIL_DATA nor to be downloaded. conftest.py skips the test."""


def public_model(name: str) -> Path:
    """A model by its file's stem. Call this inside a test, so that only that test depends on it."""
    if name not in _PINNED:
        return public_data(f"models/{name}.tflite")
    found = _obtained(name)
    if isinstance(found, Unavailable):
        raise MissingDataError(found.reason)
    return found


def public_data(relative: str = "") -> Path:
    """A file or folder in $HIL_DATA. Call this inside a test."""
    try:
        return data_path(relative)
    except Unavailable as error:
        raise MissingDataError(error.reason) from None


def measurements(name: str) -> list[dict[str, Any]]:
    """The lines of one file of RTL measurements, such as `vectors`."""
    return [json.loads(line) for line in measurements_file(f"{name}.jsonl").read_text().splitlines()]


@functools.cache
def measurements_file(name: str) -> Path:
    """A file of RTL measurements, such as `vectors.jsonl`, unpacked for as long as this process lives."""
    path = Path(_unpacked.name) / name
    path.write_bytes(lzma.decompress((ROOT / "testkit" / "rtl" / f"{name}.xz").read_bytes()))
    return path


@functools.cache
def _obtained(name: str) -> Path | Unavailable:
    """A failure is remembered too, as each attempt may wait for a time-out."""
    try:
        return obtain(_PINNED[name])
    except Unavailable as error:
        return error
