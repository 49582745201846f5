"""Jobs as editable layers, which the shrinker changes and builds into raw jobs again."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from harness.boards.spec import BoardSpec
from harness.diagnosis.edits import edited
from harness.diagnosis.rig import Scenario
from harness.jobs.build import build_job
from harness.jobs.lift import lift
from harness.jobs.memory import UnbuildableError
from harness.jobs.raw import OPTIONAL_FIELDS, RawJob
from harness.jobs.spec import LINE_BYTES, LayerSpec, Place


@dataclass(frozen=True)
class Sketch:
    """A scenario's layers, each with the job that it belongs to."""

    original: Scenario
    layers: tuple[LayerSpec, ...]
    owners: tuple[int, ...]  # for each layer, the index of its job in `original`
    tables: tuple[Place, ...]  # for each of those jobs

    @staticmethod
    def of(scenario: Scenario) -> "Sketch | None":
        jobs = [layers for job in scenario.jobs if (layers := lift(job))]
        if len(jobs) < len(scenario.jobs):
            return None
        owners = tuple(index for index, layers in enumerate(jobs) for _ in layers)
        tables = tuple(Place(address=job.job_base) for job in scenario.jobs)
        return Sketch(scenario, tuple(layer for layers in jobs for layer in layers), owners, tables)

    def relocated(self) -> "Sketch":
        """The program in the main RAM, with each operand as far from a 4 KiB line as it was."""

        def loose(place: Place) -> Place:
            return place._replace(address=None, align=LINE_BYTES, offset=(place.address or 0) % LINE_BYTES)

        layers = [
            layer.changed(**{name: loose(getattr(layer, name)) for name in layer.operands})
            for layer in self.layers
        ]
        return replace(self, layers=tuple(layers), tables=tuple(map(loose, self.tables)))

    def keeping(self, indices: Sequence[int]) -> "Sketch":
        layers = [
            self.layers[index] if index - 1 in indices else self.layers[index].changed(chained=False)
            for index in indices
        ]
        return replace(self, layers=tuple(layers), owners=tuple(self.owners[index] for index in indices))

    def with_layers(self, changed: dict[int, LayerSpec]) -> "Sketch":
        """The program with other layers. A chained layer takes its shape from the one before it."""
        layers: list[LayerSpec] = []
        for index, old in enumerate(self.layers):
            layer = changed.get(index, old)
            if layer.chained and layer.input_shape != layers[-1].output_shape:
                if index - 1 not in changed and index in changed:
                    raise UnbuildableError("a chained layer cannot choose the shape of its input")
                layer = edited(layer, **dict(zip(("h", "w", "cin"), layers[-1].output_shape, strict=True)))
            layers.append(layer)
        return replace(self, layers=tuple(layers))

    def build(self, spec: BoardSpec) -> Scenario:
        """The raw jobs. Raises UnbuildableError unless each fits the free RAM and ends like its original."""
        jobs = []
        for owner, members in groupby(zip(self.owners, self.layers, strict=True), lambda pair: pair[0]):
            original = self.original.jobs[owner]
            job = build_job(original.name, [layer for _, layer in members], spec, self.tables[owner])
            if job.result_code != original.result_code:
                raise UnbuildableError("the job would end in another way")
            if not all(spec.is_free_ram(block.span) for block in job.memory):
                raise UnbuildableError("an operand lies outside the free RAM")
            jobs.append(replace(_comparing_as(original, job), disturbance=original.disturbance))
        return Scenario(tuple(jobs), self.original.repeats)


def _comparing_as(original: RawJob, job: RawJob) -> RawJob:
    """The job, comparing only the fault fields that the original compares."""
    return replace(job, **{field: None for field in OPTIONAL_FIELDS if getattr(original, field) is None})  # type: ignore[arg-type]
