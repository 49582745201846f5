"""WAV clips, against the features of MLPerf Tiny's own code."""

import numpy as np
import pytest

from harness.errors import InputError
from testkit.data import public_model
from testkit.sounds import REFERENCE_FEATURES, sound, write_wav
from tests.unit.workloads.edges import edge, edge_of
from tests.unit.workloads.test_inputs import opened

pytestmark = pytest.mark.slow


def test_keyword_features_are_the_reference_s(tmp_path):
    (tmp_path / "Yes").mkdir()
    write_wav(tmp_path / "Yes/a.wav", sound(0.9))
    [sample] = opened(tmp_path, edge_of(public_model("kws_ref_model")))
    assert sample.label == 9
    assert np.abs(sample.real - np.load(REFERENCE_FEATURES)["kws"]).max() < 0.001  # a step is 0.58


def test_anomaly_windows_are_the_reference_s(tmp_path):
    write_wav(tmp_path / "anomaly_id_01_0.wav", sound(10))
    inputs = opened(tmp_path, edge_of(public_model("ad01_int8")))
    assert (len(inputs), inputs[5].label, inputs[5].clip) == (196, 1, "anomaly_id_01_0.wav")
    ours = [inputs[at].real for at in (0, 97, 195)]
    assert np.abs(ours - np.load(REFERENCE_FEATURES)["anomaly"]).max() < 0.001  # a step is 0.39


def test_stereo_at_another_rate_gives_nearly_the_same(tmp_path):
    write_wav(tmp_path / "a.wav", np.stack([sound(0.9, 44_100)] * 2, axis=1), 44_100)
    inputs = opened(tmp_path, edge(49, 10), features="mlperf-kws")
    assert np.median(np.abs(inputs[0].real - np.load(REFERENCE_FEATURES)["kws"])) < 0.05
    assert "resampled from 44,100" in " ".join(inputs.notes)


def test_what_cannot_be_computed_is_refused(tmp_path):
    path = write_wav(tmp_path / "a.wav", sound(0.05))
    with pytest.raises(InputError, match="--features NAME"):
        opened(path, edge(49, 10))
    with pytest.raises(InputError, match="features are 490 values"):
        opened(path, edge(640), features="mlperf-kws")
    with pytest.raises(InputError, match="too short"):
        opened(path, edge(640), features="mlperf-anomaly")
    path.write_bytes(b"RIFF")
    with pytest.raises(InputError, match="not a readable WAV"):
        opened(path, edge(490), features="mlperf-kws")
