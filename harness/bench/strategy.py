"""The labgrid strategy that takes a board from off to a runner that answers."""

import contextlib
import enum
import time
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, ClassVar, TypeVar

import attr
from labgrid.driver import ManualPowerDriver
from labgrid.factory import target_factory
from labgrid.strategy import Strategy

from harness.bench.bitstream import Bitstream
from harness.bench.console import LabgridConsole
from harness.bench.debug_drivers import OPTIONAL_TEXT, RiscvDebugProtocol
from harness.bench.driver_calls import LONG_SECONDS, NOTICE_SECONDS, call_driver
from harness.bench.resources import NpuBoard, base_folder
from harness.boards.spec import BoardSpec
from harness.debug.loader import load
from harness.debug.port import DebugPort, check_idcode
from harness.errors import BenchError, InputError, UnrecoverableError
from harness.link.runner import Hello, Runner
from harness.link.session import RestartedError, Session
from harness.link.wire import Wire
from harness.steps import step
from harness.toolchain.firmware import build_runner
from harness.toolchain.image import Image
from harness.toolchain.resident import fits_board

# How long a runner that may already be there gets to answer, before it is loaded anew.
GLANCE_SECONDS = 0.3

Answer = TypeVar("Answer")


class State(enum.Enum):
    unknown = enum.auto()
    off = enum.auto()
    loaded = enum.auto()
    ready = enum.auto()


class Reset(enum.Enum):
    """The ways to start a board anew, mildest first. A debug reset leaves the NPU as it was."""

    DEBUG = "a debug reset"
    LINE = "the reset line"
    POWER = "a power cycle"


class UnfitRunnerError(BenchError):
    """A runner answers, but it is the wrong one or could not set the board up."""


def _seconds(_: object, key: "attr.Attribute[float]", value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= 86_400:
        raise InputError(f"NpuStrategy: {key.name} is 0 to 86,400 seconds, not {value!r}")


@target_factory.reg_driver
@attr.s(eq=False)
class NpuStrategy(Strategy):
    """off; loaded: powered, with the runner started; ready: the right runner has answered."""

    bindings: ClassVar = {
        "board": NpuBoard,
        "console": "ConsoleProtocol",
        "debug": {RiscvDebugProtocol, None},
        "power": {"PowerProtocol", None},
        "reset": {"ResetProtocol", None},
        "bootstrap": {"BootstrapProtocol", None},
    }
    board: NpuBoard
    console: Any
    debug: RiscvDebugProtocol | None
    power: Any
    reset: Any
    bootstrap: Any
    runner: Runner

    bitstream: str | None = attr.ib(default=None, validator=OPTIONAL_TEXT)
    bitstream_command: str | None = attr.ib(default=None, validator=OPTIONAL_TEXT)
    boot_timeout: float = attr.ib(default=10.0, validator=_seconds)  # to come up after power or a reset
    power_timeout: float = attr.ib(default=60.0, validator=_seconds)  # for a power or reset driver's command

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        self.status = State.unknown
        self.module: Image | None = None  # whose symbols name a trap, beside the runner's
        self.resets = 0  # of the whole SoC, NPU included
        self.loads = 0
        self.up_by = 0.0  # by time.monotonic: until then, a silent board may still be coming up
        self.say: Callable[[str], None] = self.logger.warning  # tells the user why nothing moves
        self.guard: Callable[[], None] = lambda: None  # raises if the board must be left as it is
        self.takes_any_runner = False  # for writing the right one to the flash
        if self.reset is self.power:  # labgrid's power drivers offer a power cycle as their reset
            self.reset = None
        if bool(self.bitstream) != bool(self.bootstrap or self.bitstream_command):
            raise InputError("`bitstream` goes with a bootstrap driver or a `bitstream_command`")
        self._design = None
        if self.bitstream:
            self._design = Bitstream(base_folder(self.target), self.bitstream, self.bitstream_command)

    @cached_property
    def spec(self) -> BoardSpec:
        return self.board.spec()

    @cached_property
    def image(self) -> Image:
        return build_runner(self.spec)

    @cached_property
    def line(self) -> LabgridConsole:
        return LabgridConsole(self.console, self.spec)

    @cached_property
    def wire(self) -> Wire:
        return Wire(self.line, lambda: self.guard())

    @property
    def bitstream_sha256(self) -> str | None:
        return self._design.sha256 if self._design else None

    @property
    def fitted_resets(self) -> list[Reset]:
        return [
            reset for reset, driver in zip(Reset, (self.debug, self.reset, self.power), strict=True) if driver
        ]

    def transition(self, status: State | str) -> None:
        goal = State[status] if isinstance(status, str) else status
        if goal is self.status:
            return
        self.guard()
        before, self.status = self.status, State.unknown
        if goal is State.off:
            self.line.close()
            if self.power:
                self.drive("power", self.power, "off")
        elif goal is State.loaded:
            self.power_on()
            self._start_runner()
        elif goal is State.ready:
            self._become_ready(before)
        self.status = goal

    def force(self, status: State | str) -> None:
        """No state is taken on trust: the runner must say which image it is."""
        self.transition(status)

    def power_on(self) -> bool:
        """Power the board and configure its FPGA. Returns whether it is known to have started afresh."""
        self.target.update_resources()  # a place that was lost must not be powered or given a bitstream
        fresh = False
        if self.power:
            was_on = self.read_switch()
            if not was_on:
                self.drive("power", self.power, "on")
            fresh = was_on is False
        # Also on a board that was on: nothing tells which design an FPGA holds.
        fresh |= self._load_bitstream()
        self.resets += fresh
        return fresh

    def read_switch(self) -> bool | None:
        """Whether the power is on. None if the switch cannot tell, as PDUDaemon's cannot."""
        if not hasattr(self.power, "get"):
            return None
        try:
            return bool(self.drive("power", self.power, "get"))
        except BenchError as error:
            if isinstance(error.__cause__, NotImplementedError):
                return None
            raise

    def expect_switch(self, on: bool) -> None:
        if self.read_switch() not in (on, None):
            wanted, seen = ("on", "off") if on else ("off", "on")
            raise BenchError(
                "power",
                f"the switch reads {seen}, expected {wanted} as it was told. "
                "Check the outlet's number, and whether an overload has tripped it",
            )

    def resynchronize(self) -> None:
        """Open the port anew and start a new session with the runner that is there."""
        self.line.close()
        self._greet(self.spec.reply_timeout)
        self.status = State.ready

    def reload(self, after: Reset = Reset.DEBUG) -> None:
        """Load and start the runner again. Without JTAG this only greets the resident one."""
        self.guard()
        self.status = State.unknown
        if after is not Reset.DEBUG:  # which is part of every load
            self._apply(after)
        self.line.close()
        self._start_runner()
        self._once_up(lambda: self._greet(self.spec.reply_timeout))
        self.status = State.ready

    def restart(self) -> None:
        """Start the runner anew with the port left as it is, so that its banner can be heard."""
        self.status = State.unknown
        if self.debug:
            self.load_over_jtag(self.image)
        elif self.fitted_resets:
            self._apply(self.fitted_resets[0], keep_port=True)

    def boot_from_flash(self) -> Hello | None:
        """Restart the board and load nothing. Gives the runner's greeting, or None if nothing restarts it."""
        if not self.fitted_resets:
            return None
        self.status = State.unknown
        self._apply(self.fitted_resets[-1])
        self._once_up(self.line.open)
        try:
            self._once_up(self.runner.clocks)
        except RestartedError:
            return self._greet(self.spec.reply_timeout)
        raise BenchError("reset", "the runner from before still answers, so the board was not restarted")

    @contextlib.contextmanager
    def debugger(self) -> Iterator[DebugPort]:
        assert self.debug
        self.guard()
        self.target.activate(self.debug)
        if time.monotonic() < self.up_by:
            with contextlib.suppress(BenchError):  # the caller's own steps tell better what is wrong
                self._once_up(self._halt_core)
        with contextlib.closing(self.debug.open(self.spec.idcode)) as port:
            yield port

    @step("load over JTAG")
    def load_over_jtag(self, image: Image) -> None:
        """Put an image into RAM, read it back, and restart the runner."""
        with self.debugger() as port:
            check_idcode(port.idcode(), self.spec.idcode)
            # Whatever ran before may have left interrupts on, or be stuck in a trap.
            port.reset(halt=True)
            load(port, image.segments, [m.span for m in self.spec.memories.values() if m.kind == "ram"])
            port.resume(self.image.entry)
        self.loads += 1

    def load_module_over_jtag(self, module: Image) -> None:
        self.load_over_jtag(module)
        self._greet(self.spec.reply_timeout)

    def _become_ready(self, before: State) -> None:
        if before is not State.loaded:
            _ = self.image  # a missing compiler shows before the board is touched
            if not self.power_on() and self.debug:
                self._once_up(self.line.open)
                with contextlib.suppress(BenchError):
                    self._greet(GLANCE_SECONDS)
                    return
            self._start_runner()
        self._once_up(lambda: self._greet(self.spec.reply_timeout))

    def _once_up(self, attempt: Callable[[], Answer]) -> Answer:
        """Try again for as long as the board may still be coming up."""
        notice = time.monotonic() + NOTICE_SECONDS
        while True:
            try:
                return attempt()
            except BenchError as error:
                conclusive = isinstance(error, UnrecoverableError | UnfitRunnerError | RestartedError)
                if conclusive or time.monotonic() >= self.up_by:
                    raise
            if time.monotonic() >= notice:
                self.say(f"waiting up to {self.boot_timeout:g} s for the board to come up")
                notice = self.up_by
            time.sleep(0.1)

    def _halt_core(self) -> None:
        assert self.debug
        with contextlib.closing(self.debug.open(self.spec.idcode)) as port:
            if self.spec.idcode in (port.idcode(), None):  # another chip is left alone
                port.halt()
        self.up_by = 0

    def _apply(self, reset: Reset, keep_port: bool = False) -> None:
        if reset is Reset.DEBUG:
            with self.debugger() as port:
                port.reset(halt=False)
            return
        if reset is Reset.LINE:
            self.drive("reset", self.reset, "reset")
        else:
            if not keep_port:
                self.line.close()
            self.drive("power", self.power, "cycle")
            self._load_bitstream()
        self.resets += 1

    def _start_runner(self) -> None:
        self._once_up(self.line.open)
        if self.debug:
            self.load_over_jtag(self.image)

    @step("greet the runner")
    def _greet(self, timeout: float) -> Hello:
        self.line.open()
        frame_bytes = self.runner.session.frame_bytes if hasattr(self, "runner") else self.spec.frame_bytes
        session = Session(self.wire, frame_bytes, timeout)
        self.runner = Runner(session, self.spec.core_hz, self._locate)
        try:
            hello = self.runner.hello()
        except BenchError as error:
            needs = "" if self.debug or not self.spec.flash else "; without JTAG it must be in the flash"
            raise BenchError(
                "uart", f"the runner does not answer: {error.message}{needs}; try `hil doctor`"
            ) from None
        session.timeout = self.spec.reply_timeout
        self.up_by = 0
        self._check(hello)
        return hello

    def _check(self, hello: Hello) -> None:
        if self.debug and hello.image_id != self.image.id:
            raise UnfitRunnerError(
                "load",
                f"image {hello.image_id} answers, not {self.image.id}: "
                "are the probe and the UART on one board?",
            )
        # A resident runner may come from a colleague's compiler, but not from other sources or settings.
        if not (self.debug or self.takes_any_runner) and not fits_board(hello.source_id, self.spec):
            raise UnfitRunnerError(
                "load",
                "the resident runner was built from other sources or board settings; `hil flash` replaces it",
            )
        if hello.problem:
            raise UnfitRunnerError("start-up", f"{hello.problem}; reset the board")

    def _locate(self, address: int) -> str | None:
        return self.image.locate(address) or (self.module.locate(address) if self.module else None)

    def _load_bitstream(self) -> bool:
        if self._design:
            self._design.load(lambda path: self.drive("bitstream", self.bootstrap, "load", path))
            self.up_by = time.monotonic() + self.boot_timeout
        return self._design is not None

    def drive(self, stage: str, driver: Any, action: str, *arguments: str) -> Any:
        """Have a power, reset or bootstrap driver act, within a time limit."""
        self.guard()
        slow = driver is self.bootstrap or isinstance(driver, ManualPowerDriver)
        seconds = LONG_SECONDS if slow else self.power_timeout + getattr(driver, "extra_timeout", 0)
        with step(f"{stage} {action}"):
            answer = call_driver(stage, driver, action, *arguments, seconds=seconds, say=self.say)
        if action in ("on", "cycle", "reset"):
            self.up_by = time.monotonic() + self.boot_timeout
        return answer
