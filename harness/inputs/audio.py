"""WAV clips, as the features that MLPerf Tiny's audio models were trained on."""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from harness.errors import InputError
from harness.inputs.encoding import Values
from harness.inputs.options import Features, option
from harness.package.model import EdgeTensor

RATE = 16_000
MIN_RATE, MAX_RATE, MAX_CHANNELS = 4_000, 384_000, 32
_KWS_FRAME, _KWS_HOP, _KWS_FFT, _KWS_BANDS, _KWS_HERTZ, _KWS_COEFFICIENTS = 480, 320, 512, 40, (20, 4000), 10
_AD_FFT, _AD_HOP, _AD_BANDS, _AD_FRAMES, _AD_FIRST, _AD_END = 1024, 512, 128, 5, 50, 250


class FeatureRecipe(NamedTuple):
    size: int  # of one input
    quantization: tuple[float, int]  # of the reference model's input, by which that model is known
    class_names: tuple[str, ...]
    samples: int  # that are read of a clip
    count_inputs: Callable[[int, set[str]], int]  # in so many samples; it may add notes
    compute: Callable[[Values], Values]  # a row for each input


def _count_keywords(samples: int, notes: set[str]) -> int:
    if samples != RATE:
        notes.add(
            "clips padded with silence to 1 s" if samples < RATE else "warning: clips cut to their first 1 s"
        )
    return 1


def _keyword_features(sound: Values) -> Values:
    import librosa

    peak = sound.max()  # the reference takes the highest sample, not the largest in size
    # librosa centres a frame in its FFT, where TensorFlow puts it at the start.
    margin = (_KWS_FFT - _KWS_FRAME) // 2
    padded = np.pad(sound / peak if peak > 0 else sound, (margin, RATE - len(sound) + margin))
    spectrum = librosa.stft(padded, n_fft=_KWS_FFT, hop_length=_KWS_HOP, win_length=_KWS_FRAME, center=False)
    # TensorFlow's triangles are straight in mels, and those of librosa.filters in hertz.
    mels = librosa.hz_to_mel(librosa.fft_frequencies(sr=RATE, n_fft=_KWS_FFT), htk=True)
    low, high = librosa.hz_to_mel(np.array(_KWS_HERTZ), htk=True)
    corners = np.linspace(low, high, _KWS_BANDS + 2)
    bands = np.array([np.interp(mels, corners[at : at + 3], (0, 1, 0)) for at in range(_KWS_BANDS)])
    log_mel = np.log(bands @ np.abs(spectrum) + 1e-6)
    mfcc = librosa.feature.mfcc(S=log_mel, n_mfcc=_KWS_COEFFICIENTS, norm=None) / math.sqrt(2 * _KWS_BANDS)
    return np.asarray(mfcc.T, np.float32).reshape(1, -1)


def _anomaly_frames(samples: int) -> range:
    """The reference keeps the middle of a 10 s clip, and would keep nothing of a short one."""
    frames = min(1 + samples // _AD_HOP, _AD_END)
    return range(_AD_FIRST if frames >= _AD_FIRST + _AD_FRAMES else 0, frames)


def _count_windows(samples: int, notes: set[str]) -> int:
    frames = _anomaly_frames(samples)
    notes.add(
        "windows from 1.6 s to 8 s of each clip, as in MLPerf Tiny"
        if frames.start
        else "clips under 1.73 s are used whole, where MLPerf Tiny would leave them out"
    )
    return len(frames) - _AD_FRAMES + 1


def _anomaly_features(sound: Values) -> Values:
    import librosa

    power = librosa.feature.melspectrogram(
        y=sound, sr=RATE, n_fft=_AD_FFT, hop_length=_AD_HOP, n_mels=_AD_BANDS, pad_mode="reflect"
    )
    decibels = 10 * np.log10(power.T[_anomaly_frames(len(sound))] + sys.float_info.epsilon)
    windows = np.lib.stride_tricks.sliding_window_view(decibels.ravel(), _AD_FRAMES * _AD_BANDS)
    return np.asarray(windows[::_AD_BANDS], np.float32)


_KEYWORDS = ("down", "go", "left", "no", "off", "on", "right", "stop", "up", "yes", "silence", "unknown")
RECIPES: dict[Features, FeatureRecipe] = {
    "mlperf-kws": FeatureRecipe(490, (0.5847029, 83), _KEYWORDS, RATE, _count_keywords, _keyword_features),
    "mlperf-anomaly": FeatureRecipe(
        640,
        (0.3910152, 89),
        ("normal", "anomaly"),
        (_AD_END + 1) * _AD_HOP,
        _count_windows,
        _anomaly_features,
    ),
}


def choose_features(edge: EdgeTensor, asked: Features | None) -> Features | None:
    """Another model of the same shape may have been trained on other features, so it must ask."""
    if asked and RECIPES[asked].size != edge.size:
        raise InputError(
            f"{asked} features are {RECIPES[asked].size} values, but the model takes {edge.shape}"
        )
    for name, recipe in RECIPES.items():
        scale, zero_point = recipe.quantization
        same = (edge.size, edge.zero_point) == (recipe.size, zero_point)
        if not asked and same and math.isclose(edge.scale, scale, rel_tol=1e-6):
            return name
    return asked


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    import soundfile

    try:
        yield
    except soundfile.LibsndfileError as error:
        raise InputError(f"{path}: not a readable WAV file: {error.error_string}") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def count_clip(path: Path, features: Features | None, notes: set[str]) -> int:
    """The inputs in a clip, by its header."""
    import soundfile

    if features is None:
        raise InputError(
            f"{path}: cannot tell which features this model takes of a sound; for MLPerf Tiny's, give "
            f"{option('features', 'NAME')}, where NAME is {' or '.join(RECIPES)}; otherwise save them as .npy"
        )
    with _reading(path), path.open("rb") as file, soundfile.SoundFile(file) as clip:
        rate, channels, frames = clip.samplerate, clip.channels, clip.frames
    if not MIN_RATE <= rate <= MAX_RATE or channels > MAX_CHANNELS:
        raise InputError(
            f"{path}: has {channels} channels at {rate:,} Hz; the limits are {MAX_CHANNELS} channels, "
            f"and {MIN_RATE:,} to {MAX_RATE:,} Hz"
        )
    if not frames or (count := RECIPES[features].count_inputs(math.ceil(frames * RATE / rate), notes)) < 1:
        raise InputError(f"{path}: lasts {frames / rate:.3g} s, which is too short for one input")
    notes.add(f"WAV clips read with --features {features}")
    if rate != RATE:
        notes.add(f"clips resampled from {rate:,} to {RATE:,} Hz")
    if channels > 1:
        notes.add("the channels of clips are mixed to one")
    return count


def read_clip(path: Path, features: Features) -> Values:
    """A row for each input."""
    import librosa
    import soundfile

    recipe = RECIPES[features]
    with _reading(path), path.open("rb") as file, soundfile.SoundFile(file) as clip:
        rate = clip.samplerate
        sound = clip.read(math.ceil(recipe.samples * rate / RATE), "float32", always_2d=True).mean(axis=1)
    if not sound.size or not np.isfinite(sound).all():
        raise InputError(f"{path}: holds no sound, or a NaN or an infinite value")
    if rate != RATE:
        sound = librosa.resample(sound, orig_sr=rate, target_sr=RATE)
    return recipe.compute(sound[: recipe.samples])
