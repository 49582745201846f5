"""Clocks, measured by a host that is late."""

import random

import pytest

from harness.boards.ports import load_spec
from harness.bringup.calibration import clocks as calibration_clocks
from harness.bringup.calibration.clocks import measure_clocks
from harness.bringup.doctor.clocks import SLACK, judge_clocks, judge_cycle_counter
from harness.errors import BenchError

SPEC = load_spec({})


class LateHost:
    """Stands for both the host's clock and the runner. Any step may take up to `delay` seconds."""

    def __init__(self, core_hz, timer_hz, delay, seed):
        self._rates, self._delay, self._random = (core_hz, timer_hz), delay, random.Random(seed)
        self._now = 1000.0

    def sleep(self, seconds):
        self._now += seconds + self._delay * self._random.random() ** 3

    def perf_counter(self):
        self.sleep(0)
        return self._now

    def clocks(self):
        now = self.perf_counter()
        return tuple(int(rate * now) for rate in self._rates)


@pytest.fixture
def measure(monkeypatch):
    def measured(core_hz=24e6, timer_hz=1e6, delay=0.001, seed=0):
        host = LateHost(core_hz, timer_hz, delay, seed)
        monkeypatch.setattr(calibration_clocks, "time", host)
        return measure_clocks(host, SPEC, SLACK)

    return measured


@pytest.mark.parametrize("delay", [0.001, 0.1, 5])
def test_delays_only_widen_the_bounds(measure, delay):
    for seed in range(300):
        stretch = measure(delay=delay, seed=seed)
        assert stretch.core.allows(24e6, 1e-6)
        assert judge_clocks(stretch, SPEC.baud, SPEC).startswith("921,600 baud, core ")
        assert "cycles in" in judge_cycle_counter(stretch, SPEC)


@pytest.mark.parametrize(
    ("core_hz", "timer_hz", "baud", "said"),
    [
        (25e6, 1e6, 921_600, "set `core_hz: 25000000`, `timer_hz: 1000000` under"),
        (24e6, 2e6, 921_600, "set `core_hz: 24000000`, `timer_hz: 2000000` under"),
        (0, 5e5, 460_800, "set `core_hz: 12000000`, `timer_hz: 500000`, `baud: 460800` under"),
        (24e6, 0, 921_600, "the timer moved by 0 ticks"),
    ],
)
def test_a_wrong_clock_is_told_with_the_settings_that_fit(measure, core_hz, timer_hz, baud, said):
    with pytest.raises(BenchError) as caught:
        judge_clocks(measure(core_hz, timer_hz), baud, SPEC)
    assert said in caught.value.message


@pytest.mark.parametrize(("core_hz", "said"), [(-24e6, "moved by -"), (12e6, "counted")])
def test_a_counter_that_runs_backwards_or_slowly_is_found(measure, core_hz, said):
    with pytest.raises(BenchError, match=said):
        judge_cycle_counter(measure(core_hz), SPEC)
