import random
from dataclasses import replace

import pytest

from harness.npu.descriptor import Descriptor, Opcode
from harness.npu.result import Counters, Latency
from harness.sim.timing import PHASES, band_width, depends_on_previous, predict, total
from harness.sim.timing.bus import store, write_burst_ends
from tests.unit.sim import cycle_walk
from tests.unit.sim.jobs import BASE, layer, random_layer
from tests.unit.sim.rtl import LATENCIES, decoded, lines, models

MODELS = ["kws", "vww", "resnet", "ad"]


@pytest.mark.parametrize("timing", LATENCIES)
@pytest.mark.parametrize(("file", "count"), [("layers", 600), ("sequences", 67)])
def test_counters_equal_the_rtl(file, count, timing):
    jobs = lines(file)
    assert len(jobs) == count
    for job in jobs:
        descriptors = decoded(job.get("descriptors") or [job["descriptor"]])
        assert total(predict(descriptors, LATENCIES[timing]))._asdict() == job["counters"][timing], job[
            "name"
        ]


def test_counters_equal_the_rtl_behind_memories_with_gaps():
    steady = [job for job in lines("memories") if not job["refusal_percent"]]
    assert len(steady) == 480
    for job in steady:
        latency = Latency(job["read_latency"], job["write_latency"], job["read_gap"], job["write_gap"])
        assert total(predict(decoded([job["descriptor"]]), latency))._asdict() == job["counters"]


def test_the_rtl_stays_in_the_band_and_reaches_both_its_ends():
    for job in lines("memories"):
        layers, measured = decoded([job["descriptor"]]), Counters(**job["counters"]).compute_cycles
        high = total(predict(layers)).compute_cycles
        low = high - band_width(layers)
        assert low <= measured <= high
        if job["read_gap"] or not job["refusal_percent"]:
            assert measured == (low if job["read_gap"] else high)


@pytest.mark.parametrize("timing", LATENCIES)
def test_phases_equal_the_time_in_the_rtl_states(timing):
    for job, detail in zip(lines("layers"), lines("layers_detail"), strict=True):
        (predicted,) = predict(decoded([job["descriptor"]]), LATENCIES[timing])
        assert tuple(predicted.phases) == PHASES
        assert sum(predicted.phases.values()) == predicted.counters.active_cycles
        states = detail["state_cycles"][timing]
        for phase, prefix in (("gather", "Gath"), ("pack", "Pack"), ("store", "Store")):
            measured = sum(
                n for state, n in states.items() if state.startswith(prefix) and state != "GathExit"
            )
            assert predicted.phases[phase] == measured, (job["name"], phase)


@pytest.mark.parametrize("timing", LATENCIES)
@pytest.mark.parametrize("name", MODELS)
def test_models_equal_the_rtl_in_total_and_per_layer(name, timing):
    model = models()["models"][name]
    timings = predict(decoded(model["descriptors"]), LATENCIES[timing])
    assert total(timings)._asdict() == model["counters"][timing]
    assert [one.counters._asdict() for one in timings] == [
        one[timing] for one in model["descriptor_counters"]
    ]


def test_tile_sweep_equals_the_rtl():
    measured = models()
    descriptors = decoded(measured["models"]["kws"]["descriptors"])
    tuning = measured["kws_tuning"]
    trials = [(entry["index"], trial) for entry in tuning["layers"] for trial in entry.get("trials", [])]
    assert len(trials) == 71
    for timing, latency in LATENCIES.items():
        best = total(predict(decoded(tuning["best_descriptors"]), latency))
        assert best._asdict() == tuning["best_counters"][timing]
    for index, trial in trials:
        tuned = replace(descriptors[index], **{key: trial[key] for key in ("tile_h", "tile_w", "k_slice")})
        assert total(predict([tuned])).active_cycles == trial["active_cycles"], (index, trial)


def test_previous_carries_over_from_an_earlier_job():
    changed = 0
    for job in lines("sequences"):
        first, second = decoded(job["descriptors"])
        carried = predict([second], previous=first)
        assert total(predict([first]) + carried)._asdict() == job["counters"]["ideal"]
        if carried != predict([second]):
            changed += 1
            assert depends_on_previous(second)
    assert changed


def _convolution(rng: random.Random) -> Descriptor:
    side, channels = rng.choice([(24, 9), (12, 70), (4, 300)])
    while (d := random_layer(rng, side, channels)).opcode != Opcode.CONV2D:
        pass
    wide = rng.random() < 0.2
    fields = {
        name: getattr(d, name) for name in ("kh", "kw", "pad_top", "pad_left", "stride_w", "tile_h", "tile_w")
    }
    fields |= {"k_slice": d.k_slice, "cout": rng.randint(1025, 4096) if wide else d.cout}
    fields |= {"input0_base": d.input0_base, "output_base": BASE + (1 << 24) + rng.randrange(4096)}
    return layer(
        Opcode.CONV2D, min(d.h, 4) if wide else d.h, d.w, d.cin, gap=rng.choice([0, 5, 9001]), **fields
    )


@pytest.mark.parametrize("seed", range(40))
def test_other_shapes_and_latencies_equal_a_walk_cycle_by_cycle(seed):
    rng = random.Random(seed)
    d, latency = _convolution(rng), Latency(rng.randint(1, 6), rng.randint(1, 40))
    (timing,) = predict([d], latency)
    assert timing.phases["gather"] == cycle_walk.gather_cycles(d, latency)
    assert timing.phases["store"] == cycle_walk.all_store_cycles(d, latency)
    assert timing.counters.compute_cycles == total(predict([d])).active_cycles


@pytest.mark.parametrize("size", [1, 8, 65, 121, 128, 129, 257, 4096, 9001])
def test_stores_near_a_line_equal_the_walk(size):
    for address in range(4096 - 300, 4096 + 8):
        cycles, bursts, *_ = store(address, size)
        assert len(list(write_burst_ends(address, size))) == bursts
        assert cycles + 6 * bursts == cycle_walk.store_cycles(address, size, 7), address


def test_the_largest_shapes_are_predicted():
    tiles = {"tile_h": 2, "tile_w": 3, "kh": 16, "kw": 16, "pad_top": 15, "pad_left": 15}
    huge = layer(Opcode.CONV2D, 4096, 4096, 67, cout=61, k_slice=1021, **tiles)
    counters = total(predict([huge], Latency(9, 4)))
    taps_inside = (16 * 4096 - sum(range(16))) ** 2
    passes = 2048 * 1366
    assert counters.dma_read_bytes == 128 + 61 * 16 + 8 * taps_inside * 67 + passes * huge.weight_bytes
    assert counters.useful_macs == 4096 * 4096 * 61 * 256 * 67


def test_a_large_grid_costs_what_its_halves_do():
    def bus_cycles(rows: int, first_row: int) -> tuple[int, int]:
        offset = first_row * 4095 * 37
        bases = {"input0_base": BASE + 0x1000 + offset, "output_base": 0xA000_0000 + offset}
        (timing,) = predict([layer(Opcode.CONV2D, rows, 4095, 37, tile_w=7, **bases)], Latency(3, 5))
        return timing.phases["gather"], timing.phases["store"]

    top, bottom = bus_cycles(1001, 0), bus_cycles(3095, 1001)
    assert bus_cycles(4096, 0) == (top[0] + bottom[0], top[1] + bottom[1])
