"""Which failures have a cause that is known already, and which deserve a diagnosis."""

import re
from collections import Counter
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from harness.boards.spec import BoardSpec
from harness.diagnosis.diagnose import Diagnosis, Failure
from harness.diagnosis.known import fits
from harness.diagnosis.moments import DisturbedDiagnosis, disturbance_of, kind_of
from harness.diagnosis.rig import Rig, Scenario
from harness.diagnosis.symptoms import VALUES, Observation, is_bus_rule
from harness.diagnosis.trigger import Trigger, traits_of
from harness.jobs.build import build_job
from harness.jobs.lift import shape_of
from harness.jobs.memory import UnbuildableError
from harness.jobs.spec import LayerSpec, plainest
from harness.npu.descriptor import WEIGHTED_OPCODES, Descriptor, Opcode

# A failure that a known cause would explain is diagnosed all the same when it is the nth that looks so.
_SECOND_LOOKS = (1, 4, 16, 64)


@dataclass(eq=False)
class RootCause:
    """One fault: its first diagnosis, and the triggers by which later failures are recognized as the same."""

    first: Diagnosis
    defect: str | None = None  # the known defect that it matches, whose trigger is then the one that counts
    triggers: list[Trigger] = field(default_factory=list)
    _looks: Counter[Hashable] = field(default_factory=Counter)

    def covers(self, diagnosis: Diagnosis, defect: str | None) -> bool:
        first, trigger = self.first, diagnosis.trigger
        if self.defect or defect:
            unshrunk = not (diagnosis.shrunk or diagnosis.corrupt or defect)
            return self.defect == defect or (unshrunk and self._fits(diagnosis.failure, diagnosis.symptom))
        if is_bus_rule(first.symptom) or is_bus_rule(diagnosis.symptom):
            return first.symptom == diagnosis.symptom
        if isinstance(first, DisturbedDiagnosis) or isinstance(diagnosis, DisturbedDiagnosis):
            return getattr(first, "kind", None) == getattr(diagnosis, "kind", None)
        if first.corrupt or diagnosis.corrupt:
            return first.corrupt == diagnosis.corrupt
        if first.symptom not in diagnosis.shown.symptoms or diagnosis.symptom not in first.shown.symptoms:
            return False
        if first.elusive or diagnosis.elusive:
            return first.elusive == diagnosis.elusive
        if not trigger or not self.triggers:
            return _ending_of(first) == _ending_of(diagnosis)
        return first.shrunk == diagnosis.shrunk and any(map(trigger.resembles, self.triggers))

    def explains(self, failure: Failure, symptom: str, spec: BoardSpec) -> bool:
        """Whether the job shows this cause's own symptom, and has what it needs."""
        first = self.first
        if self.defect:
            return self._fits(failure, symptom)
        if is_bus_rule(first.symptom) or is_bus_rule(symptom):
            return first.symptom == symptom
        if isinstance(first, DisturbedDiagnosis):
            return bool(disturbance_of(failure)) and kind_of(failure, symptom) == first.kind
        if failure.seen.job.disturbance and not failure.seen.damage:
            return False
        if first.elusive or first.symptom not in failure.seen.symptoms or symptom not in first.shown.symptoms:
            return False
        return self.is_met_by(failure, spec)

    def _fits(self, failure: Failure, symptom: str) -> bool:
        return bool(self.defect and fits(self.defect, failure, symptom))

    def is_met_by(self, failure: Failure, spec: BoardSpec) -> bool:
        opcodes = {trigger.opcode for trigger in self.triggers}
        # Seen in three opcodes, it is taken to be in all. Wrong values have too many causes for that.
        anywhere = self.first.symptom != VALUES and len(opcodes) >= 3 and not opcodes <= WEIGHTED_OPCODES
        for layer, previous in failure.suspects(self.first.symptom):
            if triggers := [
                trigger for trigger in self.triggers if anywhere or trigger.opcode == layer.opcode
            ]:
                traits = traits_of(layer, spec)
                if any(trigger.is_met_by(traits, previous) for trigger in triggers):
                    return True
        return False

    def in_another_opcode(self, failure: Failure, rig: Rig) -> Trigger | None:
        """This cause's trigger for the opcode that failed, if its reproducer fails with that opcode too."""
        first, spec = self.first, rig.board.spec
        own = self.triggers[0] if self.triggers and first.shrunk and not first.elusive else None
        if self.defect or not own or own.layers > 1 or own.data or not own.traits:
            return None
        for layer, _ in failure.suspects(first.symptom):
            trigger = replace(own, opcode=Opcode(layer.opcode))
            if (
                trigger not in self.triggers
                and own.resembles(trigger)
                and own.is_met_by(traits_of(layer, spec), None)
            ):
                with suppress(UnbuildableError):
                    job = build_job(first.shown.job.name, [_as(trigger.opcode, first.shown.layers[0])], spec)
                    plain = build_job(job.name, [plainest(trigger.opcode)], spec)
                    shows = partial(rig.shows, symptom=first.symptom, from_reset=False)
                    if shows(Scenario((job,))) and not shows(Scenario((plain,))):
                        return trigger
        return None

    def wants_second_look(self, seen: Observation, symptom: str) -> bool:
        """Another fault may hide behind this one's trigger. Damage that looks new is a sign of it."""
        if seen.job.disturbance or isinstance(self.first, DisturbedDiagnosis) or self.first.first_job_only:
            return False
        if is_bus_rule(symptom):
            return False
        look = _look(seen, symptom)
        self._looks[look] += 1
        return self._looks[look] + (look == _look(self.first.failure.seen, symptom)) in _SECOND_LOOKS


def _as(opcode: Opcode, descriptor: Descriptor) -> LayerSpec:
    """A layer of this opcode with the same output, in the same place."""
    old, new = shape_of(descriptor), plainest(opcode)
    kept = ("tile_h", "tile_w", "input0_zero", "output_zero", "act_min", "act_max", "output")
    new = new.changed(h=old.oh + new.h - 1, w=old.ow + new.w - 1, cin=old.cout, cout=old.cout)
    return new.changed(**{name: getattr(old, name) for name in kept})


def _look(seen: Observation, symptom: str) -> Hashable:
    if not (damage := seen.damage_of(symptom)):
        return symptom
    layer = damage.descriptor
    most = 2 * len(damage.offsets) > layer.oh * layer.ow * layer.cout
    return symptom, layer.opcode in WEIGHTED_OPCODES or layer.opcode, damage.off_by_one, most


def _ending_of(diagnosis: Diagnosis) -> tuple[str, str]:
    """Each rule that the NPU fails to enforce is a cause of its own."""
    accepted = "result DONE" in "".join(diagnosis.shown.case.problems[:1])
    return diagnosis.shown.ending_words, re.sub(r"\d+", "", diagnosis.broken_rule or "") if accepted else ""
