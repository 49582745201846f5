"""The table of options. `hil` offers an entry as --NAME, and pytest as --hil-NAME.

It is read whenever pytest starts, so what is slow to load is imported where it is used.
"""

# ruff: noqa: RUF009 (`_entry` returns a dataclass field)
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from harness.errors import InputError

if TYPE_CHECKING:
    from harness.boards.placement import Placement
    from harness.inputs.options import InputOptions
    from harness.run.run import Progress, RunOptions

# A command takes whole groups, or single options by name. A group is a panel of its --help.
BOARD, INPUTS, RUNNING, HISTORY, OUTPUT = "Board", "Inputs", "Running", "History", "Output"
HIL, PYTEST, BOTH = ("hil",), ("pytest",), ("hil", "pytest")


class Entry(NamedTuple):
    group: str
    fronts: tuple[str, ...]
    metavar: str | None  # None for a switch or a choice
    help: str
    default: Any = None
    flag: str | None = None  # if it is not the field's name
    min: float | None = None
    max: float | None = None


def _entry(group: str, fronts: tuple[str, ...], metavar: str | None, text: str, **more: Any) -> Any:
    entry = Entry(group, fronts, metavar, text, **more)
    return field(default=entry.default, metadata={"entry": entry})


@dataclass(frozen=True, kw_only=True)
class Options:
    """What one command line chose. A list is an option that may be repeated."""

    lg_env: Path | None = _entry(
        BOARD, HIL, "FILE", "The bench file. Default: ./boards.yaml, else the built-in virtual board."
    )
    board: str | None = _entry(BOARD, HIL, "NAME", "A target of the bench file.")
    boards: list[str] | None = _entry(BOARD, PYTEST, "NAME", "Only this board. Repeatable.", flag="board")
    defect: list[str] | None = _entry(BOARD, BOTH, "NAME", "Give a virtual board this defect. Repeatable.")
    npu_command: str | None = _entry(BOARD, BOTH, "CMD", "A program that acts as a virtual board's NPU.")

    workloads: Path | None = _entry(INPUTS, PYTEST, "FILE", "Default: workloads.yaml beside the test file.")
    inputs: Path | None = _entry(
        INPUTS, HIL, "PATH", "A file or folder of .bin, images, .npy, .npz, CSV or WAV."
    )
    random: int | None = _entry(INPUTS, HIL, "N", "Use N random inputs.")
    seed: int = _entry(INPUTS, HIL, "N", "Of whatever is random.", default=0, min=0)
    encoding: Literal["int8", "uint8", "real", "unit", "symmetric"] | None = _entry(
        INPUTS,
        HIL,
        "KIND",
        "What the numbers mean: int8 (quantized), uint8 (less 128), real (to be quantized), "
        "unit (pixel / 255) or symmetric (pixel / 127.5 - 1).",
    )
    resize: bool = _entry(INPUTS, HIL, None, "Scale images to the model's size.", default=False)
    array: str | None = _entry(INPUTS, HIL, "KEY", "The array of an .npz file to use.")
    labels: Path | None = _entry(INPUTS, HIL, "FILE", "Labels: CSV or .npy.")
    class_names: Path | None = _entry(INPUTS, HIL, "FILE", "The classes' names, one to a line, in order.")
    features: Literal["mlperf-kws", "mlperf-anomaly"] | None = _entry(
        INPUTS, HIL, "NAME", "What to compute of WAV clips: mlperf-kws or mlperf-anomaly."
    )
    limit: int | None = _entry(INPUTS, HIL, "N", "Only the first N.", min=1)

    arena: Literal["separate", "tight", "upstream"] = _entry(
        RUNNING,
        HIL,
        "PLAN",
        "separate (a buffer per layer), tight (what `hil compile` deploys) or upstream (retroSoC's own).",
        default="separate",
    )
    place: list[str] | None = _entry(
        RUNNING, HIL, "PART=MEMORY", "Put the plan's arena, weights, params or code there. Repeatable."
    )
    traffic: str | None = _entry(
        RUNNING, HIL, "MEMORY", "Have the core load and store there during each job, and report the cost."
    )
    cut: list[str] | None = _entry(
        RUNNING, HIL, "TENSOR", "End the model at this tensor, or start it at from:TENSOR. Repeatable."
    )
    reference: Path | None = _entry(
        RUNNING, HIL, "MODEL", "Fail unless the package computes this model, by TensorFlow Lite Micro."
    )
    min_top1: float | None = _entry(
        RUNNING, HIL, "SHARE", "Fail below this share of right answers, such as 0.85.", min=0, max=1
    )
    min_auc: float | None = _entry(
        RUNNING, HIL, "SHARE", "Fail below this AUC of an anomaly detector, such as 0.85.", min=0, max=1
    )
    speedup: bool = _entry(
        RUNNING, HIL, None, "Also run the inputs on the CPU, and report the NPU's speed-up.", default=False
    )
    energy: bool = _entry(
        RUNNING, HIL, None, "Also measure latency and energy, by MLPerf Tiny's method.", default=False
    )
    window: str | None = _entry(
        RUNNING, HIL, "TIME", "Of each of the five windows of --energy. Default: 10s."
    )
    split: bool = _entry(RUNNING, BOTH, None, "Share a model's inputs among all boards.", default=False)
    reset_each: bool = _entry(RUNNING, BOTH, None, "Reset the board before each input.", default=False)
    repeat: int = _entry(RUNNING, BOTH, "N", "Soak: run a model's inputs N times.", default=1, min=1)
    duration: str | None = _entry(RUNNING, BOTH, "TIME", "Soak: repeat them for this long: 90s, 20m, 8h.")
    halt_on_failure: bool = _entry(
        RUNNING, BOTH, None, "At the first failure, leave the board as it is for GDB.", default=False
    )
    strict: bool = _entry(
        RUNNING, PYTEST, None, "An unavailable workload is an error, as it is where CI is set.", default=False
    )

    label: list[str] | None = _entry(HISTORY, BOTH, "KEY=VALUE", "Store this with the run. Repeatable.")
    baseline: Path | None = _entry(HISTORY, BOTH, "FILE", "Fail on a regression against this file.")
    update_baseline: bool = _entry(HISTORY, BOTH, None, "Rewrite the baseline from this run.", default=False)
    against_branch: str | None = _entry(
        HISTORY, BOTH, "NAME", "Fail on a regression against this branch's good runs."
    )
    threshold: float = _entry(HISTORY, BOTH, "PERCENT", "The regression that is let through.", default=0)

    json: Path | None = _entry(OUTPUT, BOTH, "FILE", "Write the results as JSON.")
    timeline: Path | None = _entry(
        RUNNING, BOTH, "FILE", "Write a timeline of host, wire, core and layers, for Perfetto."
    )

    prefix: str = "--"  # of the flags, for messages

    def for_inputs(self) -> "InputOptions":
        from harness.inputs.options import InputOptions

        return InputOptions(**{name: getattr(self, name) for name in InputOptions.model_fields})

    def for_placement(self) -> "Placement":
        from harness.boards.placement import Placement

        return Placement.of(self.place, self.traffic, "--place")

    def for_energy(self) -> float | None:
        """The seconds of a window, if energy is to be measured."""
        from harness.run.run import parse_duration

        if self.window is not None and not self.energy:
            raise InputError("--window needs --energy")
        if self.energy and (self.split or self.speedup):
            raise InputError("--energy cannot go with --split or --speedup")
        return parse_duration("10s" if self.window is None else self.window) if self.energy else None

    def for_run(self, progress: "Progress") -> "RunOptions":
        """Refuses options that contradict each other."""
        from harness.history.gate import GateOptions
        from harness.run.run import RunOptions, parse_duration, parse_labels

        dashes = self.prefix
        if (self.split or self.speedup) and (self.repeat > 1 or self.duration):
            once = dashes + ("split" if self.split else "speedup")
            raise InputError(
                f"{once} runs each input once, so it takes no {dashes}repeat or {dashes}duration"
            )
        if self.speedup and self.split:
            raise InputError("--speedup is measured on one board, so it cannot go with --split")
        if self.speedup and (self.min_top1, self.min_auc) != (None, None):
            raise InputError("--speedup judges no score, so it cannot go with --min-top1 or --min-auc")
        if not 0 <= (self.min_top1 or 0) <= 1:  # older versions of typer let NaN through a range
            raise InputError("--min-top1 is a share from 0 to 1")
        if self.split and (self.halt_on_failure or self.timeline):
            single = dashes + ("timeline" if self.timeline else "halt-on-failure")
            raise InputError(f"{single} follows one board at a time, so it cannot go with {dashes}split")
        if self.split and self.board:
            raise InputError("--split takes every board of the bench file; leave out --board")
        return RunOptions(
            labels=parse_labels(self.label or ()),
            gate=GateOptions(self.baseline, self.update_baseline, self.against_branch, self.threshold),
            reset_each=self.reset_each,
            repeat=self.repeat,
            duration=parse_duration(self.duration),
            halt_on_failure=self.halt_on_failure,
            progress=progress,
        )


def offered_by(front: str) -> list[tuple[str, str, Any, Entry]]:
    """The field's name, the flag without its dashes, the type and the entry of each option."""
    return [
        (each.name, entry.flag or each.name.replace("_", "-"), each.type, entry)
        for each in fields(Options)
        if (entry := each.metadata.get("entry")) and front in entry.fronts
    ]
