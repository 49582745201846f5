import json
import shlex
import sys
from contextlib import closing
from dataclasses import replace

import pytest

from harness.errors import BenchError
from harness.npu.descriptor import Opcode
from harness.npu.result import IDEAL_MEMORY, NO_COUNTS, Latency
from harness.sim.npu import Npu
from harness.virtual.cosim import CosimulatedNpu
from harness.virtual.npu_backend import create_npu
from testkit.data import ROOT
from tests.unit.sim import rtl
from tests.unit.sim.jobs import BASE, MappedMemory, around_output, job_memory, layer

CLAMP = layer(Opcode.CLAMP, 2, 2, 2)
DONE = {
    "result_code": 1,
    "completed_descriptors": 1,
    "fault_descriptor": 2**32 - 1,
    "counters": NO_COUNTS._asdict(),
}
DONE |= {"fault_code": 0, "fault_address": 0, "fault_info": 0, "other": "ignored"}


def _example(*arguments: str, latency: Latency = IDEAL_MEMORY):
    command = shlex.join([sys.executable, str(ROOT / "examples" / "cosim_npu.py"), *arguments])
    return closing(create_npu([], latency, command))


def _scripted(on_run: str = f"print({json.dumps(DONE)!r})", on_dump: str = "", timeout: float = 20):
    """A program with memory and no NPU, which does as it is told on `run` and `dump`."""
    script = f"""
import sys, time
memory = {{}}
for line in sys.stdin:
    verb, *words = line.split()
    if verb == "load":
        memory.update(enumerate(bytes.fromhex(words[1]), int(words[0], 0)))
    elif verb == "run":
        {on_run}
    elif verb == "dump":
        start = int(words[0], 0)
        {on_dump or "print(bytes(memory.get(start + i, 0) for i in range(int(words[1]))).hex())"}
"""
    return closing(
        CosimulatedNpu(shlex.join([sys.executable, "-S", "-u", "-c", script]), IDEAL_MEMORY, timeout)
    )


@pytest.fixture(scope="module")
def example():
    with _example("--read-latency", "12", "--write-latency", "6") as npu:
        yield npu


def test_the_example_gives_every_vector_and_its_counters(example):
    inside = Npu(Latency(12, 6))
    example.reset()
    for job in rtl.lines("vectors"):
        assert rtl.assert_as_measured(example, job) == rtl.run(inside, job)[0]


def test_real_defects_and_hangs_come_through_until_reset():
    jobs = {job["name"]: job for job in rtl.lines("deviations")}
    with _example("--defect", "stale-pool-sums", "--defect", "wide-output") as npu:
        rtl.assert_as_measured(npu, jobs["output_width_257_tile_2"])
        rtl.assert_as_measured(npu, jobs["second_gap_adds_stale_sums"])
        assert (
            rtl.run(npu, jobs["second_gap_adds_stale_sums"])[1]
            != jobs["second_gap_adds_stale_sums"]["expect"]
        )
        assert rtl.run(npu, jobs["output_width_256"])[0].hung
        assert npu.run(job_memory(CLAMP), BASE, 1).hung
        npu.reset()
        rtl.assert_as_measured(npu, jobs["second_gap_adds_stale_sums"])


@pytest.mark.parametrize(
    "moved",
    [
        {"weight_base": MappedMemory.FLASH.address, "param_base": MappedMemory.FLASH.end - 64},
        {"output_base": MappedMemory.RAM.end - 3},
        {"output_base": MappedMemory.FLASH.address},
        {"input0_base": 0x1000_0000},
        {"input0_base": 0x1000_0000, "k_slice": 0},
        {"h": 0xFFFF, "input0_row_bytes": 0xFFFF_FFFF, "oh": 0},
    ],
    ids=["flash", "end of RAM", "output in flash", "unmapped", "invalid and unmapped", "absurd"],
)
def test_the_boards_memory_map_holds_as_for_the_simulator(example, moved):
    sound = layer(Opcode.FULLY_CONNECTED, cin=5, cout=3, input0_base=BASE + 0x8000)
    second = replace(sound, **moved)
    outside = job_memory(CLAMP, sound if "h" in moved else second)
    outside.write(BASE + 128, second.to_bytes())
    inside = outside.copy()
    example.reset()
    assert example.run(MappedMemory(outside), BASE, 2) == Npu(Latency(12, 6)).run(
        MappedMemory(inside), BASE, 2
    )
    assert outside.read(*MappedMemory.RAM) == inside.read(*MappedMemory.RAM)


def test_unreadable_descriptors_are_fault_4(example):
    memory = MappedMemory(job_memory(CLAMP))
    assert example.run(memory, 0x1000_0000, 1) == Npu().run(memory, 0x1000_0000, 1)


@pytest.mark.parametrize("d", [CLAMP, replace(CLAMP, k_slice=0)], ids=["valid", "invalid"])
def test_stray_writes_and_unwritten_bytes_show(d):
    strays = [d.output_base - 4096, d.output_span.end + 4095, d.input0_base]
    memory = job_memory(d)
    untouched = around_output(memory, d)
    with _scripted(f"memory.update(dict.fromkeys({strays}, 77)); print({json.dumps(DONE)!r})") as npu:
        assert npu.run(memory, BASE, 1).done
    assert [memory.read(address, 1) for address in strays] == [b"M"] * 3
    assert around_output(memory, d) == untouched


def test_a_stray_write_into_flash_is_fault_5():
    d = replace(CLAMP, input0_base=MappedMemory.FLASH.address)
    with _scripted(f"memory[{d.input0_base}] ^= 1; print({json.dumps(DONE)!r})") as npu:
        result = npu.run(MappedMemory(job_memory(d)), BASE, 1)
    assert (result.done, result.fault_code, result.fault_address) == (False, 5, d.input0_base)


def _answers(**changes) -> dict[str, str]:
    return {"on_run": f"print({json.dumps(DONE | changes)!r})"}


@pytest.mark.parametrize(
    ("behaviour", "message"),
    [
        ({"on_run": "sys.exit(9)"}, "at `run`, .* ended with status 9"),
        ({"on_dump": "sys.exit()"}, "at `dump`, .* ended with status 0"),
        ({"on_run": "print('Verilator 5')"}, "'Verilator 5': Invalid JSON"),
        ({"on_run": "print('[]')"}, "should be an object"),
        ({"on_run": "print('[' * 100000)"}, "Invalid JSON"),
        ({"on_run": "print('{}')"}, "result_code: Field required"),
        (_answers(result_code=0), "result_code: Input should be greater"),
        (_answers(result_code=True), "result_code: Input should be a valid integer"),
        (_answers(fault_info=2**32), "fault_info"),
        (_answers(hung="no"), "hung"),
        (_answers(counters={}), "counters: active_cycles: Field required"),
        ({"on_dump": "print('zz')"}, "not hexadecimal"),
        ({"on_dump": "print('00')"}, "1 bytes and not"),
        ({"on_run": "print('x' * 3_000_000, end='')"}, "an answer of over"),
        ({"on_run": "time.sleep(60)", "timeout": 0.3}, "at `run`, .* did not answer .* flush"),
    ],
)
def test_death_nonsense_and_silence_are_bench_errors_from_then_on(behaviour, message):
    with _scripted(**behaviour) as npu:
        for attempt in (lambda: npu.run(job_memory(CLAMP), BASE, 1), npu.reset):
            with pytest.raises(BenchError, match=message) as caught:
                attempt()
            assert caught.value.stage == "npu-command"


def test_a_program_that_takes_no_input_is_a_bench_error():
    d = layer(Opcode.CLAMP, 100, 100, 10)
    npu = CosimulatedNpu("sleep 60", IDEAL_MEMORY, timeout=0.2)
    with closing(npu), pytest.raises(BenchError, match=r"at `load`, .* did not take its input"):
        npu.run(job_memory(d), BASE, 1)


@pytest.mark.parametrize("command", ["no-such-npu --x", "'unclosed", " "])
def test_a_command_that_cannot_start_is_a_bench_error(command):
    with pytest.raises(BenchError, match=r"npu-command: .* cannot be started"):
        create_npu([], IDEAL_MEMORY, command)
