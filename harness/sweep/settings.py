"""What `--set` names: a key of the bench file, a compiler option, a placement or a control."""

import itertools
import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from pathlib import Path
from typing import Any

import yaml

from harness.bench.board import Board
from harness.boards.placement import NO_TRAFFIC, PARTS, Placement, part_named
from harness.boards.spec import BoardSpec
from harness.errors import InputError, as_input_error
from harness.package.model import Package
from harness.results.sweep import Axis, is_number, settings_text, value_text
from harness.userfiles import UserModel, unknown_name, validate
from harness.workloads.models.packages import PlanKind, needs_tight, obtain_package

MAX_POINTS = 10_000
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,2})?"
_RANGE = re.compile(rf"({_NUMBER}):({_NUMBER}):({_NUMBER})")
_PLACEMENT_KEYS = {f"place.{part}": part for part in PARTS} | {"traffic": "traffic"}


class PlanOptions(UserModel):
    """The compiler's options that a sweep can set."""

    arena: PlanKind = "separate"


@dataclass(frozen=True)
class SweptModel:
    path: Path
    options: PlanOptions = field(default_factory=PlanOptions)  # at the nominal point
    reference: Path | None = None
    placement: Placement = field(default_factory=Placement)  # at the nominal point too

    def package(self, spec: BoardSpec, changes: Mapping[str, Any] | None = None) -> Package:
        options, placement = self.changed(changes or {})
        return replace(
            obtain_package(self.path, options.arena, spec.cache, self.reference), placement=placement
        )

    def changed(self, changes: Mapping[str, Any]) -> tuple[PlanOptions, Placement]:
        own = {key: value for key, value in changes.items() if key not in _PLACEMENT_KEYS}
        moved = dict(self.placement) | {_PLACEMENT_KEYS[k]: v for k, v in changes.items() if k not in own}
        traffic = moved.pop("traffic")
        options = validate(PlanOptions, dict(self.options) | own, "compiler")
        return options, Placement.of(moved, traffic, "place")


@dataclass
class Conditions:
    """One point, by what it takes to get there."""

    keys: dict[str, Any] = field(default_factory=dict)  # of the bench file, where they differ from it
    options: dict[str, Any] = field(default_factory=dict)  # of the compiler, and the placement
    controls: dict[str, float] = field(default_factory=dict)  # where they are not nominal

    @property
    def bench_is_nominal(self) -> bool:
        return not (self.keys or self.controls)


def parse_settings(texts: Iterable[str]) -> dict[str, list[Any]]:
    settings: dict[str, list[Any]] = {}
    for text in texts:
        name, _, values = map(str.strip, text.partition("="))
        if not name or not values:
            raise InputError(f"a setting is NAME=V1,V2,... or NAME=FIRST:LAST:STEP, not '{text}'")
        if name in settings:
            raise InputError(f"{name} is set twice; give its values together, with commas between them")
        settings[name] = parse_values(name, values)
    return settings


def parse_values(name: str, text: str) -> list[Any]:
    """Each is a number, a range, or what YAML would take in the bench file."""
    try:
        node: Any = yaml.compose(source := f"[{text}]", yaml.SafeLoader)
        values = []
        for each in node.value:
            word = source[each.start_mark.index : each.end_mark.index]
            if span := _RANGE.fullmatch(word):
                values += _steps(name, *map(Decimal, span.groups()))
            elif re.fullmatch(_NUMBER, word):  # YAML takes 72e6 for text, and 010 for eight
                values.append(_plain(Decimal(word)))
            elif any(isinstance(token, yaml.AliasToken) for token in yaml.scan(word)):
                raise ValueError("an alias")
            else:
                values.append(yaml.safe_load(word))
    except (yaml.YAMLError, RecursionError, ValueError):
        raise InputError(f"{name}: '{text}' is not a list of values with commas between them") from None
    return values


def _plain(number: Decimal) -> float:
    return int(number) if number == number.to_integral_value() else float(number)


def _steps(name: str, first: Decimal, last: Decimal, step: Decimal) -> list[float]:
    if not step or (count := int(abs((last - first) / step)) + 1) > MAX_POINTS:
        raise InputError(f"{name}: a step of {step} gives more than the limit of {MAX_POINTS:,} points")
    return [_plain(first + index * step.copy_sign(last - first)) for index in range(count)]


class Grid:
    """The settings of a sweep. It refuses any that could not be reached, before the board is touched."""

    def __init__(self, settings: Mapping[str, Sequence[Any]], board: Board, model: SweptModel) -> None:
        assert board.variants
        self._variants, self._model, self._controls = board.variants, model, board.spec.controls
        self._spec = board.spec
        if not settings:
            raise InputError(f"a sweep needs a setting, such as one of {', '.join(self._plain_names)}")
        if (count := math.prod(map(len, settings.values()))) > MAX_POINTS:
            raise InputError(f"the sweep has {count:,} points, more than the limit of {MAX_POINTS:,}")
        self._homes = {name: self._home(name) for name in settings}
        if len(set(self._homes.values())) < len(settings):
            raise InputError(f"two of {', '.join(settings)} are the same setting")
        self.axes = [self._axis(name, values) for name, values in settings.items()]
        self.controls = [key for kind, key in self._homes.values() if kind == "control"]
        combinations = itertools.product(*(axis.values for axis in self.axes))
        self.points = [dict(zip(settings, values, strict=True)) for values in combinations]
        self._check_keys()

    def conditions(self, settings: Mapping[str, Any]) -> Conditions:
        found = Conditions()
        for axis in self.axes:
            (kind, key), value = self._homes[axis.name], settings[axis.name]
            if value == axis.nominal:
                continue
            {"bench": found.keys, "control": found.controls}.get(kind, found.options)[key] = value
            if kind == "control" and self._controls[key].clock == "core_hz":  # the runner is built for it
                found.keys["NpuBoard.core_hz"] = self._controls[key].hertz(value)
        return found

    def fitting_model(self) -> SweptModel:
        """With the tight arena at every point if one needs it, so that placements can be compared."""
        model, changes = self._model, [self.conditions(point).options for point in self.points]
        memories = [model.changed(each)[1].arena for each in ({}, *changes)]
        is_swept = ("compiler", "arena") in self._homes.values()
        if is_swept or not needs_tight(model.path, model.options.arena, self._spec, memories):
            return model
        return replace(model, options=model.options.model_copy(update={"arena": "tight"}))

    @property
    def _plain_names(self) -> list[str]:
        return [*self._controls, *PlanOptions.model_fields, *_PLACEMENT_KEYS]

    def _home(self, name: str) -> tuple[str, str]:
        kind, dot, key = name.partition(".")
        if dot and kind.lower() == "place":
            return "placement", f"place.{part_named(key, name)}"
        if dot and kind.lower() not in ("control", "compiler"):
            return "bench", name
        kinds = {"control": list(self._controls), "compiler": list(PlanOptions.model_fields)}
        kinds["placement"] = ["traffic"]
        if dot:
            kinds = {kind.lower(): kinds[kind.lower()]}
        wanted = (key or name).lower().replace("-", "_")
        found = [(each, key) for each, keys in kinds.items() for key in keys if key.lower() == wanted]
        if len(found) > 1:
            raise InputError(f"'{name}' is ambiguous; write {' or '.join(map('.'.join, found))}")
        if not found:
            raise InputError(
                f"{unknown_name('setting', name, self._plain_names)} (a key of the bench file is written "
                "RESOURCE.KEY, and controls are defined under `NpuBoard: controls`)"
            )
        return found[0]

    def _axis(self, name: str, given: Sequence[Any]) -> Axis:
        try:  # as they will be stored; NumPy's scalars become Python's
            values = json.loads(json.dumps(list(given), allow_nan=False, default=lambda each: each.item()))
        except (ValueError, TypeError, AttributeError):
            raise InputError(f"{name}: a value is a finite number, text, a list or a mapping") from None
        if not values or len(set(map(value_text, values))) < len(values):
            raise InputError(f"{name}: give each value once, with a point and not a comma in a decimal")
        kind, key = self._homes[name]
        if kind == "bench":
            return Axis(name, values, nominal=self._variants.stated(key))
        if kind == "placement":
            return self._placement_axis(name, key, values)
        if kind == "compiler":
            if self._model.path.is_dir():
                raise InputError(f"{name}: {self._model.path} is compiled already; sweep its .tflite file")
            for value in values:
                self._model.changed({key: value})
            return Axis(name, values, nominal=getattr(self._model.options, key))
        control = self._controls[key]
        for value in values:
            if not (is_number(value) and control.min <= value <= control.max):
                limits = f"{control.min:g} to {control.max:g} {control.unit}".strip()
                raise InputError(f"{name} takes numbers from {limits}, not {value_text(value)}")
        return Axis(name, values, control.unit, control.nominal)

    def _placement_axis(self, name: str, key: str, values: list[Any]) -> Axis:
        for value in values:
            placement = self._model.changed({key: value})[1]
            if not any(home.startswith("NpuBoard.memories") for _, home in self._homes.values()):
                placement.check(self._spec)
        usual = NO_TRAFFIC if key == "traffic" else self._spec.module_memory
        return Axis(name, values, nominal=getattr(self._model.placement, _PLACEMENT_KEYS[key]) or usual)

    def _check_keys(self) -> None:
        changes = {settings_text(keys): keys for each in self.points if (keys := self.conditions(each).keys)}
        for text, keys in changes.items():
            if any(key.split(".")[1] in ("controls", "meters") for key in keys):
                raise InputError(f"{text}: a sweep does not change what the controls and meters are")
            with as_input_error(text, InputError):
                self._variants.changed(keys)
