"""A board of a bench file with some of its keys changed."""

import copy
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from labgrid.config import Config

from harness.bench.benchfile import BenchFile, Settings, classes_of, read_bench_file
from harness.boards.virtual import VirtualSettings
from harness.errors import InputError
from harness.userfiles import unknown_name

if TYPE_CHECKING:
    from harness.bench.board import Board

Keys = Mapping[str, Any]  # by names such as NpuBoard.memory_latency.read


@dataclass(frozen=True)
class Variants:
    bench: BenchFile
    target: str
    reopen: Callable[[BenchFile], "AbstractContextManager[Board]"]

    def open(self, keys: Keys) -> "AbstractContextManager[Board]":
        """The same board under the same locks. The original must not be used meanwhile."""
        return self.reopen(self.changed(keys))

    def changed(self, keys: Keys) -> BenchFile:
        """Refuses what would be refused in the file."""
        bench = self.bench
        environment = copy.copy(bench.environment)  # a new one would run the file's imports again
        environment.config, environment.targets = Config(bench.environment.config_file), {}
        # Targets may share their settings through YAML's anchors.
        target = copy.deepcopy(environment.config.data["targets"][self.target])
        environment.config.data["targets"] = {self.target: target}
        for name, value in keys.items():
            part, *path, last = name.split(".")
            settings = self._part(target, part)
            for key in path:
                settings[key] = settings.get(key) or {}
                if not isinstance(settings := settings[key], dict):
                    raise InputError(f"{name}: {key} has no keys of its own")
            settings[last] = copy.deepcopy(value)
        return read_bench_file(bench.path, bench.defects, bench.npu_command, environment)

    def stated(self, name: str) -> Any:
        """The key's value in the file, or its default. None if it has neither."""
        part, *path = name.split(".")
        found: Any = self._part(self.bench.environment.config.data["targets"][self.target], part)
        if part == "NpuBoard":
            found = self.bench.boards[self.target].model_dump(mode="json")
        elif part == "VirtualBoard":
            found = VirtualSettings().model_dump(mode="json") | found
        for key in path:
            found = found.get(key) if isinstance(found, dict) else None
        return found

    def _part(self, target: Settings, wanted: str) -> Settings:
        parts = list(classes_of(target, f"{self.bench.path}: {self.target}"))
        found = [settings for cls, settings in parts if wanted in (cls, settings.get("name"))]
        if len(found) > 1:
            raise InputError(f"{self.target} has several of {wanted}; call the one you mean by its `name`")
        if not found:
            raise InputError(unknown_name("resource or driver", wanted, (cls for cls, _ in parts)))
        return found[0]
