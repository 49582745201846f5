"""tests/public_surface.txt against what the product offers. A line, once released, is never taken out."""

import importlib
import inspect
import re
from pathlib import Path

import attr
import pytest
import typer

from harness.bench import drivers
from harness.cli.app import app
from harness.compiler.options import CompileOptions
from harness.compiler.pipeline import compile_model
from harness.folders import FIRMWARE
from harness.plugin.board import BoardUnderTest
from harness.workloads.catalog import WorkloadEntry
from testkit.benches import DIGITS

LINES = (Path(__file__).parents[1] / "public_surface.txt").read_text().splitlines()
LISTED = {line for line in LINES if line and not line.startswith("#")}


def listed(kind):
    return {line for line in LISTED if line.split()[0] == kind}


def commands(command=None, path="hil"):
    command = command or typer.main.get_command(app)
    yield path
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    yield from (f"{path} ARGUMENT{position}" for position in range(1, len(arguments) + 1))
    for each in command.params:
        yield from (f"{path} {flag}" for flag in each.opts if flag.startswith("-"))
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{path} {name}")


def pytest_options(config):
    for option in config._parser.getgroup("npu-hil").options:
        yield from (f"pytest {flag}" for flag in option.names())


def board_methods():
    for name, method in inspect.getmembers(BoardUnderTest, inspect.isfunction):
        if not name.startswith("_"):
            _, *parameters = inspect.signature(method).parameters.values()
            for position, each in enumerate(parameters, 1):
                where = f" at {position}" if each.kind is each.POSITIONAL_OR_KEYWORD else ""
                yield f"board {name} {each.name}{where}{' required' * is_required(each)}"


def is_required(parameter):
    return parameter.default is parameter.empty and parameter.kind is not parameter.VAR_KEYWORD


def bench_keys():
    for name in drivers.__all__:
        yield f"bench {name}"
        keys = {key.name for key in attr.fields(getattr(drivers, name)) if key.init} - {"target", "name"}
        yield from (f"bench {name} {key}" for key in keys)


def workload_keys():
    return (f"workloads {key}" for key in WorkloadEntry.model_fields)


def c_declarations():
    """Functions with their parameters, structures with their fields, and the names of macros."""
    plan = compile_model(DIGITS, CompileOptions(prefix="p")).header
    for text in (
        plan,
        *((FIRMWARE / name).read_text() for name in ("include/hil/port.h", "flash/flash_port.h")),
    ):
        text = re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL)
        yield from (f"c #define {name}" for name in re.findall(r"#define (RS_\w+)", text))
        text = " ".join(re.sub(r"^#.*", "", text, flags=re.MULTILINE).split())
        for found in re.findall(r"typedef struct \{.*?\} \w+;|[^ ;][^;]*;", text):
            yield "c " + re.sub(r"\[\d+\]", "[]", found)


@pytest.mark.parametrize("kind", ["hil", "pytest", "board", "bench", "workloads", "c"])
def test_what_is_listed_is_offered_and_what_is_offered_is_listed(kind, pytestconfig):
    find = {
        "hil": commands,
        "pytest": lambda: pytest_options(pytestconfig),
        "board": board_methods,
        "bench": bench_keys,
        "workloads": workload_keys,
        "c": c_declarations,
    }
    offered = set(find[kind]())
    assert not (gone := listed(kind) - offered), "users rely on these:\n" + "\n".join(sorted(gone))
    assert not (new := offered - LISTED), "add to tests/public_surface.txt:\n" + "\n".join(sorted(new))


def test_the_markers_are_registered(pytestconfig):
    assert listed("marker") <= {
        "marker " + re.match(r"\w+", line)[0] for line in pytestconfig.getini("markers")
    }


@pytest.mark.parametrize("line", sorted(listed("import")))
def test_a_public_name_can_be_imported(line):
    _, module, *names = line.split()
    assert set(names) <= set(dir(importlib.import_module(module)))


@pytest.mark.parametrize("line", sorted(listed("result")))
def test_what_the_fixture_returns_has_its_attributes(line):
    _, method, *names = line.split()
    returned = inspect.signature(getattr(BoardUnderTest, method)).return_annotation
    if isinstance(returned, str):
        returned = getattr(importlib.import_module("harness.api"), returned)
    assert set(names) <= {*dir(returned), *returned.__annotations__}


def test_every_line_is_of_a_kind_that_is_tested():
    kinds = {"hil", "pytest", "marker", "board", "result", "bench", "workloads", "import", "c"}
    assert {line.split()[0] for line in LISTED} == kinds
