"""The portable engine, run by Unicorn, against what the NPU's RTL did and against the golden model."""

import json
import random
import zlib
from functools import cache

import numpy as np
import pytest
import unicorn
from unicorn import riscv_const

from harness.boards.ports import load_spec
from harness.jobs.raw import read_jobs
from harness.link.reports import JOB_REPORT, JobReport
from harness.npu.descriptor import Descriptor, Span, pack_descriptors, pack_words
from harness.npu.result import Fault
from harness.package.model import Bases
from harness.sim.golden import GoldenModel
from harness.sim.npu import Npu
from harness.toolchain.firmware import PORTABLE_ENGINE, build_module, firmware_files
from harness.workloads.models.packages import obtain_package
from testkit.data import STATELESS_MODELS, measurements_file, public_model
from tests.unit.sim.jobs import BASE, job_memory, random_layer

VECTORS = list(read_jobs(measurements_file("vectors.jsonl")))
GOOD = [job for job in VECTORS if job.result_code == 1]
# Rules on the NPU's order of work and on unused bits, which cannot change a result.
IGNORED_RULES = {
    "fault_zero_point_sign_extended",
    "fault_tile_3x3",
    "fault_tile_exceeds_output",
    "fault_kslice_0",
    "fault_kslice_exceeds_reduction",
    "fault_unused_input1",
    "fault_gap_kernel_word",
}
JOB_RAM = Span(0x3800_0000, 0x100_0000)
ENTRY = b"""
#include <hil/job.h>
hil_job_report_t report;
void hil_module_main(uint32_t base, uint32_t count) { hil_job_run(&report, base, count, 7, 0); }
"""


@cache
def image(xlen):
    spec = load_spec({"march": f"rv{xlen}imac", "mabi": "ilp32" if xlen == 32 else "lp64"})
    return build_module(spec, firmware_files(*PORTABLE_ENGINE) | {"entry.c": ENTRY})


class Core:
    def __init__(self, xlen, memory):
        self.image = image(xlen)
        self.cpu = unicorn.Uc(unicorn.UC_ARCH_RISCV, getattr(unicorn, f"UC_MODE_RISCV{xlen}"))
        self.own = Span(self.image.address("hil_module"), 1 << 20)
        self.cpu.mem_map(*self.own)
        self.cpu.mem_map(*JOB_RAM)
        for address, data in (*self.image.segments, *memory):
            self.cpu.mem_write(address, data)

    def run(self, base, count):
        end = self.own.end - 16
        for name, value in {"A0": base, "A1": count, "SP": end, "RA": end}.items():
            self.cpu.reg_write(getattr(riscv_const, f"UC_RISCV_REG_{name}"), value)
        self.cpu.emu_start(self.image.address("hil_module_main"), end)
        report = JobReport.parse(self.cpu.mem_read(self.image.address("report"), JOB_REPORT.size), 7)
        assert report.irregularity is None
        return report.result

    def holds(self, blocks):
        return all(self.cpu.mem_read(address, len(data)) == data for address, data in blocks)


@pytest.mark.slow
@pytest.mark.parametrize("xlen", [32, 64])
def test_every_good_vector_gives_the_bytes_of_the_rtl(xlen):
    opcodes = set()
    for job in GOOD:
        core = Core(xlen, job.memory)
        result = core.run(job.job_base, job.job_count)
        assert (result.result_code, result.completed_descriptors) == (1, job.job_count), job.name
        assert core.holds(job.expect), job.name
        opcodes.add(core.cpu.mem_read(job.job_base, 1)[0])
    assert opcodes == set(range(1, 9))


def test_faults_are_those_of_the_rtl():
    faulty = [job for job in VECTORS if job.result_code != 1 and job.name not in IGNORED_RULES]
    assert len(faulty) == 39
    for job in faulty:
        core = Core(32, job.memory)
        result = core.run(job.job_base, job.job_count)
        seen = result.result_code, result.fault_code, result.fault_descriptor, result.completed_descriptors
        assert seen == (2, job.fault_code, job.fault_descriptor, job.completed_descriptors), job.name
        # How much of a layer is stored before its overflow depends on the order of work.
        assert job.fault_code == Fault.ARITHMETIC or core.holds(job.expect), job.name


def test_where_the_rtl_departs_from_its_specification_the_engine_does_not():
    path = measurements_file("deviations.jsonl")
    for job, line in zip(read_jobs(path), path.read_text().splitlines(), strict=True):
        right, core = json.loads(line)["spec"], Core(32, job.memory)
        assert core.run(job.job_base, job.job_count).fault_code == right["fault_code"], job.name
        assert core.holds((b["address"], bytes.fromhex(b["hex"])) for b in right["expect"]), job.name


@pytest.mark.slow
def test_a_damaged_descriptor_is_refused_or_stays_inside_its_allocations():
    rng, core, area = random.Random(1), Core(32, []), Span(BASE, 1 << 16)
    accesses, outcomes = [], []

    def note(_, kind, address, size, *__):
        accesses.append((kind == unicorn.UC_MEM_WRITE, Span(address, size)))

    hooks = unicorn.UC_HOOK_MEM_READ | unicorn.UC_HOOK_MEM_WRITE
    core.cpu.hook_add(hooks, note, begin=BASE, end=JOB_RAM.end - 1)
    for seed in range(400):
        layer = random_layer(rng, side=4, channels=10)
        memory, words = job_memory(layer, seed=seed), list(layer.words())
        words[rng.randrange(26)] ^= 1 << rng.choice([0, 1, 2, 3, 8, 9, 16, 17, 24])
        memory.write(BASE, pack_words(words))
        d = Descriptor.from_words(words)
        read = [Span(BASE, 128), d.input0_span, d.input1_span, d.weight_span, d.param_span]
        if not all(area.contains(Span(span.address, 1)) for span in (*read, d.output_span) if span.size):
            continue
        core.cpu.mem_write(BASE, memory.read(*area))
        accesses.clear()
        outcomes.append(core.run(BASE, 1).done)
        for writes, span in accesses:
            assert any(own.contains(span) for own in ([d.output_span] if writes else read)), d
        if Npu().run(memory, BASE, 1).done:
            assert outcomes[-1], d
            assert core.holds([(BASE, memory.read(*area))]), d
    assert min(outcomes.count(True), outcomes.count(False)) > 50


@pytest.mark.slow
@pytest.mark.parametrize("model", STATELESS_MODELS)
def test_every_layer_of_a_model_equals_the_golden_one(model):
    package = obtain_package(public_model(model))
    bases = Bases(*(BASE + offset for offset in (0, 0x80_0000, 0x10_0000, 0x70_0000)))
    layers = package.relocated(bases)
    data = np.random.default_rng(0).integers(-128, 128, (1, package.input.size), np.int8)
    memory = [pack_descriptors(layers), data.tobytes(), package.weights, package.params]
    core = Core(32, zip(bases._replace(arena=bases.arena + package.input.offset), memory, strict=True))
    assert core.run(BASE, len(layers)).done
    digests = [zlib.crc32(core.cpu.mem_read(*layer.output_span)) for layer in layers]
    assert digests == GoldenModel(package).run(data)[0].digests
