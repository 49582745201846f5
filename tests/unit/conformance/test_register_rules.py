"""The rules against the virtual board's register block, whole and with one rule broken at a time."""

import struct
from types import SimpleNamespace

import pytest

from harness.npu.registers import Control, Irq, Register, Status
from harness.npu.result import IDEAL_MEMORY
from harness.sim import npu as engine
from harness.virtual.soc.memories import Memories
from harness.virtual.soc.npu import NPU_BASE, NpuPeripheral
from harness.workloads.conformance.registers import register_rules, rule_memory
from tests.unit.conformance.fakes import board_spec

SPEC = board_spec()
RULES = list(register_rules(SPEC, after_reset=True))
MODULE = SimpleNamespace(address=lambda name: 0)


class Shell:
    """Plays a script as the firmware does. `bend` may replace a register write, by returning True."""

    def __init__(self, bend=lambda npu, offset, value: False, seconds_per_step=2e-6):
        self.seconds, self._due, self._step_seconds, self._bend = 0.0, None, seconds_per_step, bend
        memories = Memories()
        for block in rule_memory(SPEC):
            memories.space.write(*block)
        state = SimpleNamespace(sdram_accesses=0)
        self.npu = NpuPeripheral(state, self, memories, engine.Npu(), SPEC.npu_hz, IDEAL_MEMORY)

    def after(self, seconds, action):
        self._due = self.seconds + seconds, action

    def cancel(self, action):
        if self._due and self._due[1] == action:
            self._due = None

    def polls_for(self, cycles):
        return 0, 0

    def call(self, arguments, seconds, writes):
        seen = []
        for access, address, value, mask in struct.iter_unpack("<4I", writes[0][1]):
            self._pass(self._step_seconds)
            offset = address - NPU_BASE
            if address == SPEC.npu_reset_register:
                self.npu.set_resource(0, value)
            elif access == 1 and not self._bend(self.npu, offset, value):
                self.npu.write(offset, value)
            if access == 3 and self.npu.read(offset) & mask != value:
                self._pass(1)
            seen.append(self.npu.read(offset) or 0)
            if access == 3 and seen[-1] & mask != value:
                break
        return struct.pack(f"<{len(seen)}I", *seen)

    def _pass(self, seconds):
        self.seconds += seconds
        if self._due and self._due[0] <= self.seconds:
            (_, action), self._due = self._due, None
            action()

    def outcome(self, rule):
        seen = rule.script.run(self, MODULE, 0)
        return rule.script.problems(seen), rule.script.doubts(seen)


def test_a_sound_register_block_keeps_every_rule():
    shell = Shell()
    assert {rule.name: shell.outcome(rule) for rule in RULES} == {rule.name: ([], []) for rule in RULES}


def test_a_job_that_ends_too_soon_shows_nothing_and_fails_nothing():
    shell = Shell(seconds_per_step=1)
    outcomes = {rule.name: shell.outcome(rule) for rule in RULES}
    assert not any(problems for problems, _ in outcomes.values())
    assert {name for name, (_, doubts) in outcomes.items() if doubts} == {
        *("start-while-busy", "soft-reset-while-busy", "settings-while-busy", "abort", "reset-during-job")
    }


def _on(register, act, when=lambda npu, value: True):
    def bend(npu, offset, value):
        if offset != register or not when(npu, value):
            return False
        act(npu, value)
        return True

    return bend


def _ignore(npu, value):
    pass


def _busy(npu):
    return npu.read(Register.STATUS) & Status.BUSY


def _store(register):
    return _on(register, lambda npu, value: npu._settings.update({register: value}))


BROKEN = {
    "abort": _on(Register.CONTROL, _ignore, lambda npu, value: value == Control.ABORT),
    "abort-when-idle": _on(
        Register.CONTROL,
        lambda npu, value: npu.write(Register.IRQ_TEST, Irq.ABORTED),
        lambda npu, value: value == Control.ABORT,
    ),
    "start-with-error-pending": _on(
        Register.CONTROL, lambda npu, value: npu._start(), lambda npu, value: value == Control.START
    ),
    "control(0x3)": _on(Register.CONTROL, lambda npu, value: npu.write(Register.CONTROL, value & 1)),
    "soft-reset-while-busy": _on(
        Register.CONTROL,
        lambda npu, value: npu.write(Register.CONTROL, Control.ABORT),
        lambda npu, value: value == Control.SOFT_RESET and _busy(npu),
    ),
    "settings-while-busy": _store(Register.JOB_ID),
    "job_count(65537)": _on(
        Register.JOB_COUNT,
        lambda npu, value: npu.write(Register.JOB_COUNT, 2),
        lambda npu, value: value >> 16,
    ),
    "settings-read-back": _on(Register.JOB_ID, lambda npu, value: npu._settings.update({0x28: value >> 1})),
    "interrupt-bits": _on(Register.IRQ_STATE, lambda npu, value: setattr(npu, "_irq_state", 0)),
    "illegal-writes": _on(Register.JOB_ID + 0x100, lambda npu, value: npu.write(Register.JOB_ID, value)),
    "snapshot": _on(Register.PERF_CONTROL, _ignore, lambda npu, value: npu.read(Register.PERF_STATUS)),
    "soft-reset": _on(
        Register.CONTROL,
        lambda npu, value: setattr(npu, "_recovering", True),
        lambda npu, value: value == Control.SOFT_RESET,
    ),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_rule_is_seen(name):
    problems, _ = Shell(BROKEN[name]).outcome(next(rule for rule in RULES if rule.name == name))
    assert problems


@pytest.mark.parametrize("name", ["abort", "reset-values"])
def test_a_waiver_allows_only_what_its_defect_does(name):
    """Here ABORT is ignored, and TIMEOUT_CYCLES resets to 1."""
    shell = Shell(BROKEN["abort"])
    shell.npu.write(Register.TIMEOUT_CYCLES, 1)
    script = next(rule for rule in RULES if rule.name == name).script
    seen = script.run(shell, MODULE, 0)
    assert script.defects and script.problems(seen, script.defects)
    assert not script.waived(seen, script.defects)
