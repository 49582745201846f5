"""The MLPerf Tiny models: pinned by address and SHA-256, downloaded once or taken from $HIL_DATA."""

import hashlib
import os
from pathlib import Path
from typing import NamedTuple

from harness.folders import cache_folder

COMMIT = "1afd2c9820f795965a6134facd0b4dfae41ef23f"
TRAINING = f"https://raw.githubusercontent.com/mlcommons/tiny/{COMMIT}/benchmark/training"
TIMEOUT_SECONDS = 15


class Unavailable(Exception):  # noqa: N818 (it is a state to report, not an error of the user's)
    """A workload cannot be had here, so it is shown as not run."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


class PinnedModel(NamedTuple):
    url: str
    sha256: str
    inputs: str = ""  # within $HIL_DATA
    saved_as: str = ""  # if not under the name in its address

    @property
    def file(self) -> str:
        return self.saved_as or self.url.rpartition("/")[2]


MLPERF_TINY = {
    "kws": PinnedModel(
        f"{TRAINING}/keyword_spotting/trained_models/kws_ref_model.tflite",
        "aeea436800704fce17b17292e4412630ad856e9d777c044c64ef748a880bd0ae",
        "inputs/kws",
    ),
    "vww": PinnedModel(
        f"{TRAINING}/visual_wake_words/trained_models/vww_96_int8.tflite",
        "597a384c8c2c8a1276f04702f25013b7838f2f814f1ca7c174d295b73e3d6b7b",
        "inputs/photos96",
    ),
    "resnet": PinnedModel(
        f"{TRAINING}/image_classification/trained_models/pretrainedResnet_quant.tflite",
        "3c002613d1b2475eb51dd78dfb85a546c8ae658dee71cf6ade43b022fe205415",
        "inputs/photos32",
    ),
    "anomaly": PinnedModel(
        f"{TRAINING}/anomaly_detection/trained_models/ad01_int8.tflite",
        "87cf24194ef93d1d9b11a591d805526b98008e351655d29883c825c9c106ba24",
        "inputs/ad",
    ),
    "sww": PinnedModel(
        f"{TRAINING}/streaming_wakeword/trained_models/str_ww_ref_model.tflite",
        "3af8550895ba7d5c584277102b5075c52dcfa63ba9d2b2240f37c4e6abd5dd2b",
        "inputs/sww",
    ),
}


def has_data_folder() -> bool:
    return bool(os.environ.get("HIL_DATA"))


def data_path(relative: str) -> Path:
    if not has_data_folder():
        raise Unavailable(f"HIL_DATA is not set, and {relative} comes from there")
    path = Path(os.environ["HIL_DATA"]).absolute() / relative
    if not os.access(path, os.R_OK):
        raise Unavailable(f"{path} is missing from HIL_DATA, or cannot be read")
    return path


def obtain(model: PinnedModel) -> Path:
    """The model's file, with its hash checked. Nothing is downloaded while HIL_DATA is set."""
    if not has_data_folder():
        return _download(model)
    path = data_path(f"models/{model.file}")
    with path.open("rb") as file:
        found = hashlib.file_digest(file, "sha256").hexdigest()
    if found != model.sha256:
        raise Unavailable(f"{path} is not the pinned model: its SHA-256 is {found}, not {model.sha256}")
    return path


def _download(model: PinnedModel) -> Path:
    import pooch  # slow to import, and not needed to collect tests

    pooch.get_logger().setLevel("WARNING")
    downloader = pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS)
    try:
        folder = cache_folder("downloads")
        return Path(pooch.retrieve(model.url, model.sha256, model.file, folder, downloader=downloader))
    except ValueError:
        cause = f"its SHA-256 is not the pinned {model.sha256}"
    except OSError as error:  # the errors of requests too, whose own text runs to several lines
        response = getattr(error, "response", None)
        cause = error.strerror or type(error).__name__ if response is None else f"HTTP {response.status_code}"
    raise Unavailable(
        f"could not download {model.url} ({cause}); "
        f"to work offline, set HIL_DATA to a folder that holds models/{model.file} and {model.inputs}"
    )
