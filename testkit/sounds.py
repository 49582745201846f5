"""A made-up sound, and MLPerf Tiny's own features of it."""

import wave
from pathlib import Path

import numpy as np

# `kws` is for the first 0.9 s of `sound`, and `anomaly` is windows 0, 97 and 195 of 10 s of it.
# See "Test data" in docs/development.md.
REFERENCE_FEATURES = Path(__file__).with_name("sound_features.npz")


def sound(seconds, rate=16_000):
    """A rising tone that throbs, over 40 steady ones, as 16-bit samples."""
    time = np.arange(round(seconds * rate)) / rate
    tone = np.sin(2 * np.pi * (200 + 300 * time) * time) * (1.1 + np.sin(2 * np.pi * 3 * time))
    hum = sum(np.sin(2 * np.pi * 173.3 * n * time + n * n) for n in range(1, 41))
    return np.round(6000 * tone + 60 * hum - 500).astype("<i2")


def write_wav(path, samples, rate=16_000):
    """`samples` has a column for each channel, if there are several."""
    with wave.open(str(path), "wb") as file:
        file.setparams((samples.size // len(samples) if samples.size else 1, 2, rate, 0, "NONE", ""))
        file.writeframes(samples.tobytes())
    return path
