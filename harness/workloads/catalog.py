"""workloads.yaml: which models and raw jobs a run takes, and where their files are."""

import os
import re
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Literal, Self

from pydantic import ConfigDict, Field, PrivateAttr, field_validator, model_validator

from harness.boards.placement import Placement
from harness.boards.spec import CacheKind
from harness.errors import InputError, as_input_error
from harness.inputs.options import InputOptions
from harness.inputs.selection import check_share
from harness.inputs.sets import MAX_INPUTS, InputSet
from harness.inputs.several import open_for, random_for
from harness.package.model import EdgeTensor
from harness.userfiles import UserModel, as_stored, composed, read_yaml, unknown_name, validate
from harness.workloads.models.budgets import Budgets
from harness.workloads.models.compile_command import compile_with
from harness.workloads.models.downloads import MLPERF_TINY, Unavailable, data_path, has_data_folder, obtain
from harness.workloads.models.packages import apply_cut

__all__ = ["Unavailable", "WorkloadEntry", "load_workloads"]

VERSION = 1
STAND_IN_INPUTS = 8
DIGITS = "builtin:digits"
PINNED = {f"mlperf-tiny:{name}": model for name, model in MLPERF_TINY.items()}
_FILE_OPTIONS = ("labels", "class_names")
_SHIPPED = Path(str(files("harness"))) / "suite" / "data"


class WorkloadEntry(InputOptions, Budgets):
    """A model with its inputs or, where `jobs` is set, a file of raw jobs."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    name: str = Field(max_length=80)
    model: str | None = Field(default=None, min_length=1)
    reference: str | None = Field(default=None, min_length=1)  # the model that a package must compute
    compile: str | None = Field(default=None, min_length=1)  # a shell command that makes the model's package
    compile_timeout: float = Field(default=600, gt=0, le=86_400)
    jobs: str | None = Field(default=None, min_length=1)
    inputs: str | None = Field(default=None, min_length=1)
    random: int | None = Field(default=None, ge=1, le=MAX_INPUTS, strict=True)
    seed: int = Field(default=0, ge=0)
    min_top1: float | None = Field(default=None, ge=0, le=1)
    min_auc: float | None = Field(default=None, ge=0, le=1)
    boards: tuple[str, ...] | None = Field(default=None, min_length=1)  # None: every board
    arena: Literal["separate", "tight", "upstream"] | None = None  # None: separate
    cut: tuple[str, ...] | None = Field(default=None, min_length=1)  # the tensors at which the model ends
    place: dict[str, str] | str | tuple[str, ...] | None = None  # the memory of each part
    traffic: str | None = None

    _file: Path = PrivateAttr(default=Path("workloads.yaml"))

    @field_validator("name")
    @classmethod
    def _name_suits_a_file(cls, name: str) -> str:
        if not re.fullmatch(r"\w[\w .+-]*", name := composed(name)):
            raise ValueError("may hold only letters, digits and '_', and after the first also ' .+-'")
        return name

    @field_validator("boards", "cut", mode="before")
    @classmethod
    def _one_name_is_a_list(cls, names: object) -> object:
        return [names] if isinstance(names, str | int) else names

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        if (self.model is None) == (self.jobs is None):
            raise ValueError("give either 'model' or 'jobs'")
        if self.model is None:
            self._refuse("'jobs'", self.model_fields_set - {"name", "jobs", "boards"})
            return self
        try:
            _ = self.placement
        except InputError as error:
            raise ValueError(str(error)) from None
        named = self.model == DIGITS or self.model in PINNED
        if not named and self.model.lower().startswith(("builtin:", "mlperf")) and ":" in self.model:
            raise ValueError(unknown_name("model", self.model, [DIGITS, *PINNED]))
        if self.compile:
            self._refuse("'compile'", {"arena"})
        elif "compile_timeout" in self.model_fields_set:
            raise ValueError("'compile_timeout' needs 'compile'")
        if self.random is not None:
            self._refuse("'random'", {"inputs", "min_top1", "min_auc", *InputOptions.model_fields})
        elif self.inputs is not None:
            self._refuse("'inputs'", {"seed"})
        elif not named:
            raise ValueError("give 'inputs' (a file or folder) or 'random' (a count)")
        return self

    @property
    def placement(self) -> Placement:
        return Placement.of(self.place, self.traffic, "place")

    def _refuse(self, beside: str, keys: set[str]) -> None:
        if given := sorted(key for key in keys & self.model_fields_set if getattr(self, key) is not None):
            raise ValueError(f"'{given[0]}' cannot be used with {beside}")

    def locate(self) -> tuple[Path, Path | None]:
        """The model (or the job file), and the inputs unless they are random. This may download."""
        return self._locate_model(self.model or self.jobs), self._locate_inputs()

    def locate_models(self, cache: CacheKind = "none") -> tuple[Path, Path | None]:
        """The model and its reference, cut where the entry says. With `compile`, a package and its model."""
        reference = self._locate_model(self.reference) if self.reference else None
        model, reference = apply_cut(self.locate()[0], reference, self.cut)
        if not self.compile:
            return model, reference
        if model.is_dir():
            raise InputError(f"{self._where}: with 'compile', 'model' must be a model and not a package")
        with as_input_error(self._where, InputError):
            package = compile_with(self.compile, model, cache, self._file.parent, self.compile_timeout)
        return package, reference or model

    def _locate_model(self, written: str | None) -> Path:
        if written == DIGITS:
            return _SHIPPED / "digits.tflite"
        return obtain(PINNED[written]) if written in PINNED else self._resolve(written)

    def open_inputs(self, edges: Sequence[EdgeTensor]) -> InputSet:
        path = self._locate_inputs()
        if path is None:
            count = self.random or min(STAND_IN_INPUTS, self.limit or STAND_IN_INPUTS)
            remark = "" if self.random else "HIL_DATA is not set, so this model's real inputs are not at hand"
            return random_for(edges, count, self.seed, remark)
        files = {key: self._resolve(getattr(self, key)) for key in _FILE_OPTIONS if getattr(self, key)}
        inputs = open_for(path, edges, self.model_copy(update=files))
        check_share(self.min_top1, inputs, f"{self._where}: min_top1", path)
        return inputs

    def _locate_inputs(self) -> Path | None:
        if self.inputs is not None:
            return self._resolve(self.inputs)
        if self.random is None and self.model == DIGITS:
            return _SHIPPED / "digits.csv"
        # Random inputs may stand in for the real ones, but not where a score is asked for.
        scored = (self.min_top1, self.min_auc) != (None, None)
        if self.random is None and self.model in PINNED and (has_data_folder() or scored):
            return data_path(PINNED[self.model].inputs)
        return None

    def _resolve(self, written: object) -> Path:
        text = str(written).replace("\\", "/")
        first, _, rest = text.partition("/")
        if first in ("$HIL_DATA", "${HIL_DATA}"):
            return data_path(rest)
        home = os.path.expanduser(text)  # noqa: PTH111 (Path's raises for ~nobody)
        path = as_stored(self._file.parent / home)
        try:
            path.stat()
        except (OSError, ValueError) as error:
            raise InputError(f"{self._where}: {path}: {getattr(error, 'strerror', error)}") from None
        return path

    @property
    def _where(self) -> str:
        return f"{self._file}: workload '{self.name}'"


class _Catalog(UserModel):
    version: int = Field(default=VERSION, ge=1)
    workloads: list[object] = Field(min_length=1)


def load_workloads(path: Path) -> list[WorkloadEntry]:
    """Check the file itself. The files that it names are not looked at until `locate`."""
    data = read_yaml(path)
    if not isinstance(data, dict):
        raise InputError(f"{path}: must hold the key 'workloads', with a list below it")
    if isinstance(version := data.get("version"), int) and version > VERSION:
        raise InputError(
            f"{path}: version {version} is newer than this npu-hil reads ({VERSION}); upgrade it"
        )
    workloads: dict[str, WorkloadEntry] = {}
    for position, item in enumerate(validate(_Catalog, data, path).workloads, 1):
        if not isinstance(item, dict):
            raise InputError(f"{path}: workload {position} must have keys, such as 'name' and 'model'")
        name = item.get("name")
        where = f"{path}: workload {f'{name!r:.80}' if isinstance(name, str) else position}"
        workload = validate(WorkloadEntry, item, where)
        if workload.name in workloads:
            raise InputError(f"{path}: two workloads are named '{workload.name}'")
        workload._file = path.absolute()
        workloads[workload.name] = workload
    return list(workloads.values())
