"""Taking a board for a run, and giving it back."""

import contextlib
import copy
import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from labgrid import Target
from labgrid.binding import BindingError
from labgrid.exceptions import InvalidConfigError, NoDriverFoundError, NoSupplierFoundError
from labgrid.factory import target_factory
from labgrid.resource.serialport import NetworkSerialPort, RawSerialPort
from labgrid.resource.udev import USBSerialPort

from harness.bench.benchfile import BenchFile
from harness.bench.board import Board
from harness.bench.debug_drivers import RiscvOpenOCDDriver
from harness.bench.locks import lock_all
from harness.bench.patches import quieten
from harness.bench.places import HeldPlace
from harness.bench.resources import CmsisDapProbe, NetworkCmsisDapProbe, VirtualBoard
from harness.bench.simulated import SimulatedBoard
from harness.bench.strategy import NpuStrategy
from harness.bench.variants import Variants
from harness.errors import InputError

DEFAULT_WAIT, LONGEST_WAIT = 3600, 7 * 86_400
DEFAULT_COORDINATOR = "127.0.0.1:20408"
_PLACES = ("RemotePlace", "TaggedPlace")

Settings = dict[str, Any]


def say_on_stderr(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


@contextlib.contextmanager
def open_board(bench: BenchFile, name: str, say: Callable[[str], None] = say_on_stderr) -> Iterator[Board]:
    """Waits until the board is this run's alone, and tells `say` if it has to.

    The board is not yet powered or loaded: `connect` does that. One in a lab has its place's name.
    """

    def say_of_board(text: str) -> None:
        say(f"{name}: {text}")

    environment, wait = bench.environment, _wait_of(bench)
    settings = environment.config.get_targets()[name]
    _, request = _without_place(settings, f"{bench.path}: {name}")
    with contextlib.ExitStack() as stack:
        place = None
        if request:
            address = environment.config.get_option(
                "coordinator_address", os.environ.get("LG_COORDINATOR") or DEFAULT_COORDINATOR
            )
            place = stack.enter_context(
                contextlib.closing(HeldPlace(str(address), *request, wait, say_of_board))
            )
        board = stack.enter_context(_open_target(bench, name, place, set(), say_of_board))
        board.variants = Variants(bench, name, partial(_reopen, board, name, place))
        yield board


@contextlib.contextmanager
def _reopen(board: Board, name: str, place: HeldPlace | None, bench: BenchFile) -> Iterator[Board]:
    """The board as another bench file has it, without letting go of its place and locks."""
    target = board.strategy.target
    board.forget_state()
    board.line.close()
    target.deactivate_all_drivers()
    with contextlib.ExitStack() as stack:
        if place:
            stack.callback(place.adopt, target.resources[len(target.resources) - len(place.exported) :])
        locked = set(_shared_things(target))
        yield stack.enter_context(_open_target(bench, name, place, locked, board.strategy.say))


@contextlib.contextmanager
def _open_target(
    bench: BenchFile, name: str, place: HeldPlace | None, locked: set[str], say: Callable[[str], None]
) -> Iterator[Board]:
    environment = bench.environment
    settings = environment.config.get_targets()[name]
    local, _ = _without_place(settings, f"{bench.path}: {name}")
    target = _make_target(bench, name, settings | {"resources": local + (place.exported if place else [])})
    if place:
        place.adopt(target.resources[len(local) :])
    with contextlib.ExitStack() as stack:
        stack.enter_context(lock_all(set(_shared_things(target)) - locked, _wait_of(bench), say))
        environment.targets[name] = target
        stack.callback(environment.targets.pop, name, None)
        stack.callback(target.cleanup)
        virtual = [resource for resource in target.resources if isinstance(resource, VirtualBoard)]
        for resource in virtual:
            resource.settings(say)  # building RTL takes longer than a power switch may
        strategy = target.get_driver(NpuStrategy, activate=False)
        strategy.say = say
        quieten(getattr(strategy.console, "serial", None))
        open_twin = partial(_open_twin, bench, name, local) if virtual else None
        yield Board(place.name if place else name, strategy, open_twin)


@contextlib.contextmanager
def _open_twin(bench: BenchFile, name: str, resources: list[Settings]) -> Iterator[Board]:
    """Another virtual board, which shares no port or file with the first."""
    own = dict.fromkeys(("dap_port", "bitbang_port", "control_port"), 0) | {"flash_file": None}
    resources = [entry | own if entry["cls"] == "VirtualBoard" else entry for entry in resources]
    settings = bench.environment.config.get_targets()[name] | {"resources": resources}
    target = _make_target(bench, name, copy.deepcopy(settings))
    with contextlib.ExitStack() as stack:
        stack.callback(target.cleanup)
        yield Board(name, target.get_driver(NpuStrategy, activate=False))


def check_access(bench: BenchFile) -> None:
    """Refuse now what `open_board` would refuse in the settings of places and waiting."""
    _wait_of(bench)
    for name in bench.boards:
        _without_place(bench.environment.config.get_targets()[name], f"{bench.path}: {name}")


def _wait_of(bench: BenchFile) -> float:
    written = bench.environment.config.get_option("board_wait", DEFAULT_WAIT)
    with contextlib.suppress(TypeError, ValueError):
        if 0 <= float(written) <= LONGEST_WAIT:
            return float(written)
    raise InputError(f"{bench.path}: options: board_wait is 0 to {LONGEST_WAIT:,} seconds, not '{written}'")


def _without_place(
    settings: Settings, where: str
) -> tuple[list[Settings], tuple[str | None, dict[str, str]] | None]:
    """The target's other resources, and the name or the tags of its place."""
    try:
        resources, _ = target_factory.normalize_config(settings)
    except InvalidConfigError as error:
        raise InputError(f"{where}: {error.msg}") from None
    entries = [
        {"cls": cls, "name": name, **args}
        for cls, named in resources.items()
        for name, (args,) in named.items()
    ]
    places = [entry for entry in entries if entry["cls"] in _PLACES]
    if len(places) > 1:
        raise InputError(f"{where}: a board is one place, so give one RemotePlace or one TaggedPlace")
    return [entry for entry in entries if entry not in places], _request(places[0], where) if places else None


def _request(place: Settings, where: str) -> tuple[str | None, dict[str, str]]:
    if place["cls"] == "RemotePlace":
        if place["name"] in (None, ""):
            raise InputError(f"{where}: RemotePlace needs the place's `name`")
        return str(place["name"]), {}
    tags = place.get("tags")
    if not tags or not isinstance(tags, dict):
        raise InputError(f"{where}: TaggedPlace needs `tags`, such as {{board: retrosoc-mini}}")
    for key, value in tags.items():
        if type(value) is not int and not isinstance(value, str):
            raise InputError(f"{where}: TaggedPlace: tags are text, so put the value of '{key}' in quotes")
    return None, {str(key): str(value) for key, value in tags.items()}


def _make_target(bench: BenchFile, name: str, settings: Settings) -> Target:
    try:
        return target_factory.make_target(name, settings, env=bench.environment)
    except (InvalidConfigError, NoSupplierFoundError, BindingError, ValueError, InputError) as error:
        cause = (
            error.__cause__.args[0]
            if isinstance(error.__cause__, TypeError)
            else getattr(error, "msg", error)
        )
        order = "; a driver must be listed after those that it uses" * isinstance(error, NoDriverFoundError)
        raise InputError(f"{bench.path}: {name}: {cause}{order}") from None


def _shared_things(target: Target) -> Iterator[str]:
    """The ports and probes that another run could reach. A board that this run starts has none."""
    for part in (*target.resources, *target.drivers):
        if isinstance(part, RawSerialPort | USBSerialPort) and part.port:
            yield f"serial port {os.path.realpath(part.port)}"
        # While its board is off a USB port may be absent, and is known only by how it is asked for.
        if isinstance(part, RawSerialPort):
            yield f"serial port {os.path.abspath(part.port)}"  # noqa: PTH100
        elif isinstance(part, USBSerialPort):
            yield "USB serial port " + " ".join(f"{key}={value}" for key, value in sorted(part.match.items()))
        elif isinstance(part, SimulatedBoard):
            yield from (_address(part.host, port) for port in (part.uart_port, part.jtag_port) if port)
        elif isinstance(part, NetworkSerialPort | NetworkCmsisDapProbe) and part.port:
            yield _address(part.host, part.port)
        elif isinstance(part, CmsisDapProbe):
            yield f"probe {part.serial or 'on USB'}"
        elif isinstance(part, RiscvOpenOCDDriver) and part.bitbang_port:
            yield _address(part.bitbang_host, part.bitbang_port)
        elif isinstance(part, RiscvOpenOCDDriver) and not part.virtual:
            yield f"probe {part.adapter_serial or ' '.join([*part.config, *part.commands])}"


def _address(host: str, port: int) -> str:
    return f"port {port} of {'127.0.0.1' if host.lower() == 'localhost' else host.lower()}"
