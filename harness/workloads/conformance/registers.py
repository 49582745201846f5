"""The rules of the register block. A refused access may or may not trap, so only its effect is judged."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from harness.boards.spec import BoardSpec
from harness.jobs.build import build_job
from harness.jobs.raw import RawJob, Segment
from harness.jobs.spec import LayerSpec
from harness.npu.descriptor import DESCRIPTOR_BYTES, Opcode, align_up
from harness.npu.registers import (
    ACTIVE,
    IDENTITY,
    QUIESCE_AND_RESET,
    TIMEOUT_AFTER_RESET,
    Control,
    Irq,
    PerfStatus,
    Register,
    Status,
)
from harness.npu.result import Counters, Fault, ResultCode
from harness.run.script import ALL_BITS, Script
from harness.sim.known_defects import AbortHangs, TimeoutResetsToZero, ZeroCountRuns
from harness.workloads.conformance.edges import plain_layer

# The array that the rules run parts of: one short layer, then long ones that last for many accesses.
_SHORT = plain_layer(Opcode.FULLY_CONNECTED)
_LONG = LayerSpec(Opcode.CONV2D, h=12, w=12, cin=4, cout=4, kh=5, kw=5)
_WHOLE = 4
MAX_CYCLES = 10_000_000

_DRAINING = Status.BUSY | Status.DRAINING
_NATIVE_CLOCK = 1 << 5  # of CAPABILITY; the only bit that no rule or plan needs
_RETIRED = Register.COUNTERS + 8 * Counters._fields.index("retired_descriptors")
_FIRST, _SECOND = 0x1234_5678, 0xEDCB_A987  # job ids


class Rule(NamedTuple):
    name: str
    script: Script
    stops_the_npu: bool  # so the job that follows must be checked too
    needs_reset: bool  # nothing may run between the reset and this rule


def rule_memory(spec: BoardSpec) -> tuple[Segment, ...]:
    """The descriptor array comes first, and a record of zeros last."""
    short = _SHORT if _SHORT.opcode in spec.opcodes else plain_layer(spec.opcodes[0])
    long = _LONG if _LONG.opcode in spec.opcodes else _long_layer(spec.opcodes[0])
    layers = [short, *(replace(long, seed=seed) for seed in range(1, _WHOLE))]
    blocks = build_job("", layers, spec).memory
    return *blocks, Segment(align_up(max(block.span.end for block in blocks)), bytes(DESCRIPTOR_BYTES))


def probe_job(spec: BoardSpec) -> RawJob:
    return build_job("probe", [plain_layer(spec.opcodes[0])], spec)


def _long_layer(opcode: Opcode) -> LayerSpec:
    return plain_layer(opcode, 256 if opcode == Opcode.FULLY_CONNECTED else 48)


def register_rules(spec: BoardSpec, *, after_reset: bool) -> Iterator[Rule]:
    gentle: dict[str, Callable[[_Driver], None]] = {
        "identity": partial(_identity, spec),
        "settings-read-back": _settings_read_back,
        "illegal-writes": _illegal_writes,
        "interrupt-bits": _interrupt_bits,
        "interrupts-of-jobs": _interrupts_of_jobs,
        "snapshot": _snapshot,
        "abort-when-idle": partial(_command_without_effect, Control.ABORT),
        "start-while-busy": partial(_command_while_busy, Control.START),
        "soft-reset-while-busy": partial(_command_while_busy, Control.SOFT_RESET),
        "settings-while-busy": _settings_while_busy,
        **{f"start-with-{bit.name}-pending".lower(): partial(_start_with_pending, bit) for bit in Irq},
        **{
            f"control({value:#x})": partial(_command_without_effect, value)
            for value in (0, 3, 5, 9, 0x8000_0001)
        },
        "job_base-unaligned": partial(_illegal_setting, Register.JOB_BASE, 32),
        "job_count(0)": partial(_illegal_setting, Register.JOB_COUNT, 0),
        "job_count(65537)": partial(_illegal_setting, Register.JOB_COUNT, 0x1_0001),
        "timeout_cycles(0)": partial(_illegal_setting, Register.TIMEOUT_CYCLES, 0),
    }
    stopping: dict[str, Callable[[_Driver], None]] = {
        "abort": _abort,
        "soft-reset": _soft_reset,
        "watchdog": _watchdog,
    }
    if spec.npu_reset_register is not None:
        stopping["reset-during-job"] = partial(_reset_during_job, spec.npu_reset_register)
    first: dict[str, Callable[[_Driver], None]] = {"reset-values": _reset_values} if after_reset else {}
    memory = rule_memory(spec)
    assert spec.npu_base is not None
    for name, write_rule in (first | gentle | stopping).items():
        script = _Driver(spec.npu_base, memory[0].address, memory[-1].address)
        write_rule(script)
        script.acknowledge()
        yield Rule(name, script, name in stopping, name in first)


class _Driver(Script):
    def __init__(self, npu_base: int, array: int, invalid_record: int) -> None:
        super().__init__(npu_base)
        self.array, self.invalid_record = array, invalid_record

    def set_up(self, job_id: int, count: int = 1) -> dict[Register, int]:
        return self.set_up_job(self.array, count, job_id, None)

    def start(self) -> None:
        self.write(Register.CONTROL, Control.START)

    def wait_until_idle(self) -> None:
        self.wait("an idle NPU", Register.STATUS, 0, ACTIVE)

    def wait_for_result(self) -> None:
        self.wait("a result", Register.STATUS, Status.RESULT_VALID, Status.RESULT_VALID | ACTIVE)

    def run_to_the_end(self, job_id: int, count: int = 1) -> None:
        self.set_up(job_id, count)
        self.start()
        self.wait_for_result()
        self.expect_result("after a job", job_id, ResultCode.DONE)

    def expect_result(self, when: str, job_id: int, code: ResultCode) -> None:
        self.expect(when, Register.STATUS, Status.RESULT_VALID, Status.RESULT_VALID | ACTIVE)
        self.expect(when, Register.RESULT_JOB_ID, job_id)
        self.expect(when, Register.RESULT_CODE, code)

    def start_long_job(self) -> dict[Register, int]:
        self.run_to_the_end(_FIRST)
        settings = self.set_up(_SECOND, _WHOLE)
        self.start()
        self.require("after START", self.read(Register.STATUS, 0, Status.READY))
        # Either BUSY and no result, or the job has ended already.
        self.require(
            "after START",
            self.read(Register.STATUS, Status.BUSY, Status.BUSY | Status.RESULT_VALID),
            self.read(Register.RESULT_JOB_ID, _SECOND),
        )
        return settings

    def assume_running(self) -> None:
        self.assume("the job had ended already", self.read(Register.IRQ_STATE, 0, Irq.DONE))

    def take_snapshot(self) -> None:
        self.write(Register.PERF_CONTROL, 1)
        both = PerfStatus.SNAP_BUSY | PerfStatus.SNAP_VALID
        self.wait("a snapshot", Register.PERF_STATUS, PerfStatus.SNAP_VALID, both)


def _reset_values(npu: _Driver) -> None:
    npu.wait("READY", Register.STATUS, Status.READY, Status.READY)
    npu.expect("after reset", Register.STATUS, 0, ACTIVE | Status.RESULT_VALID)
    npu.expect("after reset", Register.RESULT_CODE, ResultCode.NONE)
    npu.expect("after reset", Register.IRQ_STATE, 0)
    npu.expect("after reset", Register.TIMEOUT_CYCLES, TIMEOUT_AFTER_RESET)
    npu.unless(TimeoutResetsToZero.name, 0)


def _identity(spec: BoardSpec, npu: _Driver) -> None:
    opcodes = {Register.OP_CAPABILITY: sum(1 << opcode for opcode in spec.opcodes)}
    for register, value in (IDENTITY | opcodes).items():
        mask = ALL_BITS ^ _NATIVE_CLOCK if register == Register.CAPABILITY else ALL_BITS
        npu.expect("ABI 1.0", register, value & mask, mask)


def _settings_read_back(npu: _Driver) -> None:
    bits = {Register.JOB_BASE: 0xFFFF_FFC0, Register.JOB_COUNT: 0xFFFF, Register.IRQ_ENABLE: Irq.ALL}
    bits |= {Register.JOB_ID: ALL_BITS, Register.TIMEOUT_CYCLES: ALL_BITS}
    for pattern in (0x5555_5555, 0xAAAA_AAAA):
        for register, mask in bits.items():
            npu.write(register, pattern & mask)
        for register, mask in bits.items():
            npu.expect("after a write", register, pattern & mask)
    npu.write(Register.IRQ_ENABLE, 0)


def _illegal_writes(npu: _Driver) -> None:
    npu.run_to_the_end(_FIRST)
    for register, value in ((Register.IP_ID, IDENTITY[Register.IP_ID]), (Register.RESULT_JOB_ID, _FIRST)):
        npu.write(register, _SECOND)
        npu.expect("after a write to it", register, value)
    for offset in (0x100, 0x800):
        npu.write(Register.JOB_ID + offset, _SECOND)
        npu.expect(
            f"after a write to the unknown offset {Register.JOB_ID + offset:#x}", Register.JOB_ID, _FIRST
        )
    npu.write_byte(Register.JOB_ID, 0)
    npu.expect("after a write of one byte", Register.JOB_ID, _FIRST)
    npu.write(Register.IRQ_ENABLE, 0)
    for register in (Register.IRQ_ENABLE, Register.IRQ_STATE):
        npu.write(register, 8 | Irq.DONE)
    npu.expect("after a write with a reserved bit", Register.IRQ_ENABLE, 0)
    npu.expect("after a write with a reserved bit", Register.IRQ_STATE, Irq.DONE)


def _interrupt_bits(npu: _Driver) -> None:
    npu.run_to_the_end(_FIRST)
    npu.acknowledge()
    pending = 0
    for bit in Irq:
        npu.write(Register.IRQ_TEST, bit)
        pending |= bit
        npu.expect(f"after IRQ_TEST of {bit.name}", Register.IRQ_STATE, pending)
    npu.expect_result("after test interrupts", _FIRST, ResultCode.DONE)
    for clear in (0, *Irq):
        npu.write(Register.IRQ_STATE, clear)
        pending &= ~int(clear)
        npu.expect(f"after writing {clear:#x} to it", Register.IRQ_STATE, pending)


def _interrupts_of_jobs(npu: _Driver) -> None:
    for enabled in (Irq.ALL, 0):
        npu.write(Register.IRQ_ENABLE, enabled)
        npu.run_to_the_end(_FIRST)
        npu.expect("after a good job", Register.IRQ_STATE, Irq.DONE)
        npu.set_up(_SECOND)
        npu.write(Register.JOB_BASE, npu.invalid_record)
        npu.start()
        npu.wait_for_result()
        npu.expect_result("after an invalid job", _SECOND, ResultCode.ERROR)
        npu.expect("after an invalid job", Register.IRQ_STATE, Irq.ERROR)


def _snapshot(npu: _Driver) -> None:
    npu.run_to_the_end(_FIRST)
    npu.take_snapshot()
    npu.expect("in a snapshot", Register.PERF_JOB_ID, _FIRST)
    npu.expect("RETIRED_DESCRIPTORS in a snapshot", _RETIRED, 1)
    npu.run_to_the_end(_SECOND, 2)
    npu.require("RETIRED_DESCRIPTORS with no new snapshot", npu.read(_RETIRED, 2, equal=False))
    for _ in range(2):
        npu.take_snapshot()
        npu.expect("in a later snapshot", Register.PERF_JOB_ID, _SECOND)
        npu.expect("RETIRED_DESCRIPTORS in a later snapshot", _RETIRED, 2)


def _command_without_effect(value: int, npu: _Driver) -> None:
    npu.run_to_the_end(_FIRST)
    npu.set_up(_SECOND)
    npu.write(Register.CONTROL, value)
    npu.wait_until_idle()
    when = f"after CONTROL {value:#x}"
    npu.expect_result(when, _FIRST, ResultCode.DONE)
    npu.expect(when, Register.IRQ_STATE, 0)


def _start_with_pending(bit: Irq, npu: _Driver) -> None:
    npu.run_to_the_end(_FIRST)
    npu.set_up(_SECOND)
    npu.write(Register.IRQ_TEST, bit)
    npu.start()
    npu.wait_until_idle()
    npu.expect_result(f"after START with {bit.name} pending", _FIRST, ResultCode.DONE)


def _illegal_setting(register: Register, value: int, npu: _Driver) -> None:
    """The ABI leaves open whether the write, START or the job is what fails."""
    npu.run_to_the_end(_FIRST)
    legal = npu.set_up(_SECOND)[register]
    npu.write(register, legal + value if register == Register.JOB_BASE else value)
    kept = npu.read(register, legal)
    npu.start()
    npu.wait_until_idle()
    refused = npu.read(Register.RESULT_JOB_ID, _FIRST)
    failed = npu.read(Register.RESULT_CODE, ResultCode.ERROR)
    npu.require("a job ran with an illegal setting", kept, refused, failed)
    if (register, value) == (Register.JOB_COUNT, 0):
        ran_nothing = npu.read(Register.COMPLETED_DESCRIPTORS, 0)
        npu.unless(ZeroCountRuns.name, _WHOLE)
        npu.require("a job of no descriptors ran some", ran_nothing, kept, refused)


def _finish_undisturbed(npu: _Driver) -> None:
    when = "after a write during the job"
    npu.assume_running()
    npu.wait_for_result()
    npu.expect_result(when, _SECOND, ResultCode.DONE)
    npu.expect(when, Register.COMPLETED_DESCRIPTORS, _WHOLE)
    npu.expect(when, Register.IRQ_STATE, Irq.DONE)


def _command_while_busy(command: Control, npu: _Driver) -> None:
    npu.start_long_job()
    npu.assume_running()
    npu.write(Register.CONTROL, command)
    _finish_undisturbed(npu)


def _settings_while_busy(npu: _Driver) -> None:
    settings = npu.start_long_job()
    others = {Register.JOB_BASE: npu.invalid_record, Register.JOB_COUNT: 1, Register.JOB_ID: _FIRST}
    for register, value in others.items():
        npu.write(register, value)
    _finish_undisturbed(npu)
    for register in others:
        npu.expect("after a write during the job", register, settings[register])


def _abort(npu: _Driver) -> None:
    npu.start_long_job()
    npu.assume_running()
    npu.write(Register.CONTROL, Control.ABORT)
    npu.wait_for_result()
    npu.unless(AbortHangs.name, _DRAINING, _DRAINING)
    npu.expect_result("after ABORT", _SECOND, ResultCode.ABORTED)
    npu.expect("after ABORT", Register.IRQ_STATE, Irq.ABORTED)


def _soft_reset(npu: _Driver) -> None:
    npu.run_to_the_end(_FIRST)
    npu.acknowledge()
    npu.write(Register.CONTROL, Control.SOFT_RESET)
    npu.wait_until_idle()
    npu.run_to_the_end(_SECOND)


def _watchdog(npu: _Driver) -> None:
    npu.set_up(_FIRST, _WHOLE)
    npu.write(Register.TIMEOUT_CYCLES, 1)
    npu.start()
    npu.wait_for_result()
    finished = npu.read(Register.RESULT_CODE, ResultCode.DONE, equal=False)
    npu.assume("the job never went a cycle without progress", finished)
    npu.expect_result("with TIMEOUT_CYCLES 1", _FIRST, ResultCode.ERROR)
    npu.expect("with TIMEOUT_CYCLES 1", Register.FAULT_CODE, Fault.NO_PROGRESS)


def _reset_during_job(control: int, npu: _Driver) -> None:
    npu.start_long_job()
    npu.assume_running()
    npu.write_at(control, QUIESCE_AND_RESET)
    # BUSY may last until the reset is released, as the result cannot be handed over before.
    npu.wait("the job to stop", Register.STATUS, 0, Status.DRAINING)
    npu.unless(AbortHangs.name, _DRAINING, _DRAINING)
    npu.write_at(control, 0)
    npu.wait_until_idle()
    npu.unless(AbortHangs.name, _DRAINING, _DRAINING)
    when = "after the resource controller's reset"
    no_result = npu.read(Register.STATUS, 0, Status.RESULT_VALID)
    npu.require(when, npu.read(Register.RESULT_CODE, ResultCode.DONE, equal=False), no_result)
    cancelled = npu.read(Register.FAULT_CODE, Fault.RESET_CANCELLED)
    npu.require(when, cancelled, npu.read(Register.RESULT_CODE, ResultCode.CANCELLED, equal=False))
