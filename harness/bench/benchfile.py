"""Reading and checking a bench file, without touching a board."""

import contextlib
import importlib.util
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import attr
from labgrid import Environment
from labgrid.config import Config
from labgrid.exceptions import InvalidConfigError
from labgrid.factory import target_factory

import harness.bench.drivers  # noqa: F401 - registers the classes that a bench file names
from harness.boards.ports import load_spec, with_current_keys
from harness.boards.spec import BoardSpec, CpuWaitStates
from harness.boards.virtual import FENCE_REGISTER, STARVE_REGISTER, VirtualSettings
from harness.errors import InputError
from harness.folders import SUITE
from harness.sim.cpu.costs import CPU_MODELS
from harness.sim.known_defects import ALL_MEASURED, KNOWN_DEFECTS
from harness.userfiles import checked_yaml, find_yaml, unknown_name, validate

VERSION = 1
BUILT_IN = SUITE / "built-in-board.yaml"
# A virtual board compiles its loops on first use, and a co-simulation is as slow as RTL simulation is.
VIRTUAL_NPU_TIMEOUT, SIMULATED_NPU_TIMEOUT = 120, 900
VIRTUAL_REPLY_TIMEOUT = 10
VIRTUAL_BOOT_TIMEOUT = 0.3  # it is up as soon as it has power, or never
SIMULATED_REPLY_TIMEOUT = 60

_TOP_KEYS = ("version", "imports", "targets", "options", "features", "paths", "images", "tools")
_TARGET_KEYS = ("resources", "drivers", "options", "features")
_WITHOUT_HARDWARE = {"VirtualBoard": "virtual", "QemuBoard": "emulated", "SimulatedBoard": "simulated"}

Settings = dict[str, Any]


@dataclass(frozen=True)
class BenchFile:
    path: Path
    environment: Environment
    boards: dict[str, BoardSpec]
    defects: Sequence[str] = ()  # these two come from the command line
    npu_command: str | None = None

    def choose(self, name: str | None) -> str:
        """The board that a command is for."""
        if name is None and len(self.boards) > 1:
            raise InputError(
                f"{self.path} has several boards; choose one with --board: {', '.join(self.boards)}"
            )
        if name is not None and name not in self.boards:
            raise InputError(f"{self.path}: {unknown_name('board', name, self.boards)}")
        return name or next(iter(self.boards))


def find_bench_file(given: Path | None) -> Path:
    named = given or os.environ.get("LG_ENV")
    if named:
        return Path(named)
    return find_yaml(Path(), "boards") or BUILT_IN


def read_bench_file(
    path: Path,
    defects: Sequence[str] = (),
    npu_command: str | None = None,
    environment: Environment | None = None,
) -> BenchFile:
    """`defects` and `npu_command` are added to every virtual board.

    `environment` is the file as labgrid's pytest plug-in has loaded it, since its imports can run only once.
    """
    if environment is None:
        with _refusing(path):
            environment = Environment(str(path))
    _check_top(environment.config.data, path)
    boards = {}
    for name, target in environment.config.data["targets"].items():
        where = f"{path}: {name}"
        classes = dict(classes_of(target, where))
        if not classes.keys() & {"NpuBoard", "NpuStrategy"}:
            continue  # a bench file may hold other equipment
        if not classes.keys() >= {"NpuBoard", "NpuStrategy"}:
            raise InputError(f"{where}: a board needs both the resource NpuBoard and the driver NpuStrategy")
        _put_strategy_last(target, where)
        _rename_former_keys(classes["NpuBoard"], f"{where}: NpuBoard")
        if "VirtualBoard" in classes:
            _complete_virtual(classes["NpuBoard"], classes["VirtualBoard"], defects, npu_command, where)
            _complete_virtual_instruments(classes, where)
        elif defects or npu_command:
            raise InputError(f"{where}: --defect and --npu-command are for a virtual board")
        if "SimulatedBoard" in classes:
            _complete_simulated(classes, where)
        boards[str(name)] = _spec(classes, Path(environment.config.base), where)
        if "VirtualBoard" in classes:
            _complete_virtual_core(boards[str(name)], classes["VirtualBoard"], where)
    if not boards:
        raise InputError(f"{path}: no target has an NpuBoard resource")
    return BenchFile(path, environment, boards, defects, npu_command)


def check_loadable(path: Path) -> None:
    """Refuse what labgrid would end in a traceback for, without running the file's imports."""
    with _refusing(path):
        for name in Config(str(path)).get_imports():
            if not (Path(name).is_file() if name.endswith(".py") else importlib.util.find_spec(name)):
                raise ModuleNotFoundError(f"no module named '{name}'")


@contextlib.contextmanager
def _refusing(path: Path) -> Iterator[None]:
    checked_yaml(path)
    try:
        yield
    except InvalidConfigError as error:
        raise InputError(f"{path}: {' '.join(error.msg.split())}") from None
    except UnicodeError:
        raise InputError(
            f"{path}: not text in this locale; save it as UTF-8, and use a UTF-8 locale"
        ) from None
    except Exception as error:  # labgrid assumes the file's shape, and runs its imports
        raise InputError(f"{path}: not a usable labgrid environment: {error}") from None


def _check_top(data: Settings, path: Path) -> None:
    _check_keys(data, _TOP_KEYS, path)
    if str(data.get("version", VERSION)) != str(VERSION):
        raise InputError(f"{path}: version {data['version']} is not one that this npu-hil reads ({VERSION})")
    if not isinstance(data.get("targets"), dict):
        raise InputError(f"{path}: `targets` must name at least one board")


def _check_keys(settings: object, known: Sequence[str], where: object) -> None:
    if not isinstance(settings, dict):
        raise InputError(f"{where}: expected keys and values, or {{}} for none")
    for key in settings:
        if key not in known:
            raise InputError(f"{where}: {unknown_name('key', key, known)}")


def classes_of(target: Settings, where: str) -> Iterator[tuple[str, Settings]]:
    """Each resource and driver with its own settings. labgrid itself only warns of a mistyped key."""
    _check_keys(target, _TARGET_KEYS, where)
    for section, known in (("resources", target_factory.resources), ("drivers", target_factory.drivers)):
        for name, settings in _entries(target.get(section, {}), f"{where}: {section}"):
            if name not in known:
                raise InputError(f"{where}: {unknown_name(section[:-1], name, known)}")
            keys = [field.name for field in attr.fields(known[name]) if field.init and field.name != "target"]
            _check_keys(settings, [*keys, "cls", "bindings"], f"{where}: {name}")
            yield name, settings


def _entries(section: object, where: str) -> Iterator[tuple[str, Settings]]:
    """labgrid takes a mapping of classes, or a list of them."""
    for entry in section if isinstance(section, list) else [section]:
        if not isinstance(entry, dict):
            raise InputError(f"{where}: expected class names, each with its settings")
        if "cls" in entry:
            yield str(entry["cls"]), entry
            continue
        for name in entry:
            if entry[name] is None:
                entry[name] = {}
            yield name, entry[name]


def _put_strategy_last(target: Settings, where: str) -> None:
    """labgrid binds it only to the drivers before it, and silently leaves out a later probe or switch."""
    drivers = target["drivers"]
    if isinstance(drivers, list):
        drivers.sort(key=lambda entry: "NpuStrategy" in dict(_entries(entry, where)))
    elif "NpuStrategy" in drivers:
        drivers["NpuStrategy"] = drivers.pop("NpuStrategy")


def _rename_former_keys(board: Settings, where: str) -> None:
    """In place, as labgrid builds the resource from the same settings."""
    current = with_current_keys(board, where)
    board.clear()
    board.update(current)


def _complete_virtual(
    board: Settings, virtual: Settings, defects: Sequence[str], npu_command: str | None, where: str
) -> None:
    settings = validate(VirtualSettings, _own_keys(virtual, "port", "speed"), f"{where}: VirtualBoard")
    virtual["defects"] = [*settings.defects, *defects]
    if settings.rtl and settings.npu_command:
        raise InputError(f"{where}: VirtualBoard: give `rtl` or `npu_command`, not both")
    if npu_command:
        virtual.pop("rtl", None)
        virtual["npu_command"] = npu_command
        virtual.pop("latencies", None)
    cosimulated = bool(virtual.get("rtl") or virtual.get("npu_command"))
    if cosimulated and virtual.get("latencies"):
        raise InputError(
            f"{where}: VirtualBoard: a co-simulation has one latency for all memories; remove `latencies`, "
            "and `memories` from NpuBoard's memory_latency"
        )
    if virtual.get("rtl") or (cosimulated and settings.npu_protocol == 2):
        _complete_rtl_memory(board, settings, where)
        board.setdefault("npu_starve_register", STARVE_REGISTER)
        if settings.rtl and "resource_reset" not in map(str.lower, settings.rtl.ports):
            board["npu_reset_register"] = None
    elif settings.back_pressure:
        raise InputError(f"{where}: VirtualBoard: back_pressure needs `rtl`, or `npu_protocol: 2`")
    elif cosimulated:
        # The program is handed whole jobs, and its memory answers everywhere.
        board["npu_stand_ins"] = ["registers", "bus-errors"]
        if npu_command:
            board.pop("memory_latency", None)  # which is that program's own affair
    board.setdefault("fence_register", FENCE_REGISTER)
    board.setdefault("reply_timeout", VIRTUAL_REPLY_TIMEOUT)
    board.setdefault("npu_timeout", SIMULATED_NPU_TIMEOUT if cosimulated else VIRTUAL_NPU_TIMEOUT)


def _complete_virtual_instruments(classes: dict[str, Settings], where: str) -> None:
    """Its invented supply, clock and meter, unless the file names others."""
    board = classes["NpuBoard"]
    virtual = validate(VirtualSettings, _own_keys(classes["VirtualBoard"], "port", "speed"), where)
    if not virtual.boot_seconds:
        classes["NpuStrategy"].setdefault("boot_timeout", VIRTUAL_BOOT_TIMEOUT)
    if virtual.rtl or virtual.npu_command or "VirtualPowerDriver" not in classes:
        return
    driver, megahertz = {"driver": "VirtualPowerDriver"}, virtual.npu_hz / 1e6
    supply = {"method": "set_supply", "unit": "V", "min": 0.5, "max": 1.3, "nominal": 1.0}
    clock = {"method": "set_clock", "unit": "MHz", "clock": "npu_hz", "nominal": megahertz}
    clock |= {"min": megahertz / 8, "max": megahertz * 4}
    board.setdefault("controls", {"supply": driver | supply, "clock": driver | clock})
    board.setdefault("meters", {"npu": driver | {"method": "read_energy", "measures": "energy"}})


def _complete_rtl_memory(board: Settings, virtual: VirtualSettings, where: str) -> None:
    """The memory is the bench's own, so its timing is known unless it is random."""
    if virtual.jitter:
        raise InputError(f"{where}: VirtualBoard: RTL takes no jitter; use back_pressure")
    if not virtual.back_pressure:
        latency = {"read": virtual.read_latency, "write": virtual.write_latency}
        gaps = {"read_gap": virtual.read_gap, "write_gap": virtual.write_gap}
        board.setdefault("memory_latency", latency | gaps)
    elif board.get("memory_latency"):
        raise InputError(
            f"{where}: with back_pressure the memory has no fixed latency; remove memory_latency"
        )


def _complete_virtual_core(spec: BoardSpec, virtual: Settings, where: str) -> None:
    """The core is the one stated under NpuBoard, unless VirtualBoard has keys of its own."""
    own = validate(VirtualSettings, _own_keys(virtual, "port", "speed"), where)
    model = own.cpu_model if "cpu_model" in virtual else None
    waits = own.cpu_wait_states if "cpu_wait_states" in virtual or model == "lp-1" else spec.cpu_wait_states
    _check_wait_states(model, waits, f"{where}: VirtualBoard")
    virtual["cpu_model"] = model or ("hazard3" if waits != CpuWaitStates() else spec.cpu_model or "lp-1")
    virtual["cpu_wait_states"] = waits.model_dump()


def _check_wait_states(cpu_model: str | None, waits: CpuWaitStates, where: str) -> None:
    if cpu_model == "lp-1" and waits != CpuWaitStates():
        raise InputError(f"{where}: lp-1 has no wait states; `cpu_wait_states` needs `cpu_model: hazard3`")


def _complete_simulated(classes: dict[str, Settings], where: str) -> None:
    if "SimulatorPowerDriver" not in classes:
        raise InputError(f"{where}: a SimulatedBoard needs the driver SimulatorPowerDriver, which starts it")
    classes["NpuBoard"].setdefault("reply_timeout", SIMULATED_REPLY_TIMEOUT)
    classes["NpuBoard"].setdefault("npu_timeout", SIMULATED_NPU_TIMEOUT)


def _spec(classes: dict[str, Settings], base: Path, where: str) -> BoardSpec:
    board = classes["NpuBoard"]
    for resource, kind in _WITHOUT_HARDWARE.items():
        if resource in classes and str(board.setdefault("kind", kind)).lower() != kind:
            raise InputError(
                f"{where}: NpuBoard: with a {resource}, `kind` must be '{kind}', not {board['kind']!r}"
            )
    if classes.get("NetworkSerialPort", {}).get("protocol") == "raw":
        board.setdefault("stop_bits", 1)  # the host cannot set them, and one is the usual
    spec = load_spec(_own_keys(board), base, f"{where}: NpuBoard")
    if spec.cpu_model is not None and spec.cpu_model not in CPU_MODELS:
        raise InputError(f"{where}: NpuBoard: {unknown_name('cpu_model', spec.cpu_model, CPU_MODELS)}")
    _check_wait_states(spec.cpu_model, spec.cpu_wait_states, f"{where}: NpuBoard")
    defects = [*KNOWN_DEFECTS, ALL_MEASURED]
    for name in set(spec.known_defects) - set(defects):
        raise InputError(f"{where}: NpuBoard: known_defects: {unknown_name('defect', name, defects)}")
    return spec


def _own_keys(settings: Settings, *labgrid_keys: str) -> Settings:
    return {key: value for key, value in settings.items() if key not in ("cls", "name", *labgrid_keys)}
