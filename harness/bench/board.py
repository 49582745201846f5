"""A board that is ready: its memory, its NPU and the module that it runs."""

import contextlib
import itertools
import secrets
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

from harness.bench.console import LabgridConsole
from harness.bench.simulation import Simulation
from harness.bench.strategy import NpuStrategy, Reset, State
from harness.debug.port import DebugPort
from harness.errors import BenchError, InputError, UnrecoverableError
from harness.link.reports import JobReport, TrapError
from harness.link.runner import Hello, Runner
from harness.link.session import Write
from harness.link.wire import Wire
from harness.npu.descriptor import Span
from harness.npu.registers import IDENTITY, Control, Irq, Register, Status
from harness.results.records import BoardInfo
from harness.steps import step
from harness.toolchain.firmware import own_driver
from harness.toolchain.image import Image

if TYPE_CHECKING:
    from harness.bench.variants import Variants

# The core cycles of one poll: five instructions at the least. retroSoC's bus makes them 43 to 52, which
# is doubled for a board that states no wait states.
FASTEST_POLL, SLOWEST_POLL = 5, 104
MOST_POLL_ACCESSES = 10
NPU_SETTLE_SECONDS = 0.2
# Below this, the UART is quicker than opening the probe and restarting the runner.
JTAG_FROM_BYTES = 16_384


class NpuAge(NamedTuple):
    """The NPU keeps state from job to job. Equal ages mean that nothing has touched it in between."""

    resets: int  # none means that the NPU's state is unknown
    jobs: int  # since the last reset

    @property
    def fresh(self) -> bool:
        return self.resets > 0 and self.jobs == 0


class Board:
    def __init__(
        self,
        name: str,
        strategy: NpuStrategy,
        open_twin: "Callable[[], contextlib.AbstractContextManager[Board]] | None" = None,
    ) -> None:
        self.name = name
        self.open_twin = open_twin  # starts another board like this one, if it is one that a run starts
        self.variants: Variants | None = None  # opens it again with other keys in its bench file
        self.strategy = strategy
        self.spec = strategy.spec
        self._job_ids = itertools.count(secrets.randbits(30))
        self._jobs = 0
        self._jobs_counted_from = 0
        self._npu_version: str | None = None

    @property
    def info(self) -> BoardInfo:
        return BoardInfo(
            name=self.name,
            kind=self.spec.kind,
            core_hz=self.spec.core_hz,
            npu_hz=self.spec.npu_hz if self.spec.has_npu else 0,
            npu_version=self._npu_version,
            bitstream_sha256=self.strategy.bitstream_sha256,
            rtl_revision=self.spec.rtl_revision,
            driver_sha256=self._driver_sha256,
        )

    @cached_property
    def _driver_sha256(self) -> str | None:
        return own_driver(self.spec).sha256 if self.spec.hal else None

    @property
    def runner(self) -> Runner:
        return self.strategy.runner

    @property
    def runner_image(self) -> Image:
        return self.strategy.image

    def elf_of(self, image_id: str | None) -> str | None:
        """The file of the loaded module if it has that id, else the runner's. None if nothing has run."""
        module = self.strategy.module
        if module and module.id == image_id:
            return str(module.path)
        return str(self.runner_image.path) if hasattr(self.strategy, "runner") else None

    @property
    def target(self) -> Any:
        """labgrid's, with the bench's other drivers."""
        return self.strategy.target

    def say(self, text: str) -> None:
        self.strategy.say(text)

    @property
    def fitted_resets(self) -> list[Reset]:
        return self.strategy.fitted_resets

    def openocd_script(self) -> list[str]:
        assert self.strategy.debug
        return self.strategy.debug.openocd_script(self.spec.idcode)

    @property
    def has_jtag(self) -> bool:
        return self.strategy.debug is not None

    @property
    def debug_driver_name(self) -> str:
        return type(self.strategy.debug).__name__

    @property
    def power_driver_name(self) -> str | None:
        return type(self.strategy.power).__name__ if self.strategy.power else None

    @property
    def line(self) -> LabgridConsole:
        return self.strategy.line

    @property
    def wire(self) -> Wire:
        return self.strategy.wire

    @property
    def simulation(self) -> Simulation | None:
        """The way into a board that this run has started, once it is up."""
        return getattr(self.strategy.power, "simulation", None)

    @property
    def seed(self) -> int | None:
        """Of the NPU's state after a reset, and of its memory's back-pressure. None if neither is seeded."""
        return self.simulation.seed if self.simulation else None

    @property
    def _bypass(self) -> Simulation | None:
        """A co-simulation is slow enough without a virtual core and UART in front of it."""
        simulation = self.simulation
        usable = simulation and simulation.may_bypass and self.strategy.status is State.ready
        return simulation if usable and self.can_reset else None

    @property
    def npu_age(self) -> NpuAge:
        self._notice_reset()
        return NpuAge(self.strategy.resets, self._jobs)

    @property
    def can_reset(self) -> bool:
        """Whether a wire resets the NPU too. A debug reset leaves it as it was."""
        return bool(self._npu_resets)

    @property
    def _npu_resets(self) -> list[Reset]:
        return [reset for reset in self.strategy.fitted_resets if reset is not Reset.DEBUG]

    def connect(self) -> None:
        """Bring the board up, if it is not, and see that its NPU is there and idle."""
        if self.strategy.status is State.ready:
            return
        with step(f"bring up {self.name}"):
            self.strategy.transition(State.ready)
        try:
            self.check_npu()
        except BaseException:
            self.forget_state()
            raise

    def connect_any_runner(self) -> None:
        """For writing the flash, where neither the NPU nor the age of a resident runner matters."""
        self.strategy.takes_any_runner = True
        try:
            self.strategy.transition(State.ready)
        finally:
            self.strategy.takes_any_runner = False
            self.forget_state()

    def check_power(self) -> None:
        """Switch the board off and on, if it has a switch, and see that the switch follows."""
        self.switch_off()
        self.strategy.power_on()
        self.strategy.expect_switch(on=True)

    def switch_off(self) -> None:
        """For as long as a power cycle would, if it has a switch."""
        if switch := self.strategy.power:
            self.strategy.transition(State.off)
            self.strategy.expect_switch(on=False)
            time.sleep(getattr(switch, "delay", 0))

    def open_line(self, power_on: bool = False) -> None:
        """Open the serial port and send nothing. A physical board is switched on only if asked."""
        switch = self.strategy.power
        if power_on or (switch and self.spec.kind == "simulated"):  # which runs only when we start it
            self.strategy.power_on()
        elif switch and self.spec.kind != "physical":
            self.strategy.target.activate(switch)  # its port comes with its process
        self.line.check_free()
        self.line.open()

    def debugger(self) -> contextlib.AbstractContextManager[DebugPort]:
        return self.strategy.debugger()

    def restart_runner(self) -> float | None:
        """Start the runner anew, with the port left as it is, so that its banner can be heard.

        Returns the seconds within which the banner is due, or None if the bench has no means to restart it.
        """
        self.strategy.restart()
        if not self.strategy.fitted_resets:
            return None
        return max(self.spec.reply_timeout, self.strategy.up_by - time.monotonic())

    def resynchronize(self) -> None:
        self.strategy.resynchronize()

    def boot_from_flash(self) -> Hello | None:
        return self.strategy.boot_from_flash()

    def forget_state(self) -> None:
        """Make the next `connect` start from the beginning."""
        self.strategy.status = State.unknown

    def doubt_npu(self) -> None:
        """After a bench fault: the NPU may have run a job, or been reset, without our knowing."""
        self._count_job()

    def check_npu(self) -> None:
        if self.spec.has_npu:
            self._identify_npu()
            if not self._npu_becomes_ready() and not self.recover_npu():
                raise UnrecoverableError(
                    "npu-identity", f"the NPU does not become READY; {self.missing_wires}"
                )

    @step("reset the board")
    def reset(self) -> None:
        """As full a reset as the bench has wires for: see `can_reset`. Of a co-simulation, only the NPU."""
        if self._bypass:
            self.restart_npu()
        else:
            self.reset_chip()

    def reset_chip(self) -> None:
        self.strategy.reload(self._npu_resets[0] if self.can_reset else Reset.DEBUG)

    def pulse_reset_line(self) -> None:
        """The chip then boots by itself. No runner is loaded."""
        self.strategy.drive("reset", self.strategy.reset, "reset")

    def assume_powered(self) -> None:
        self.strategy.expect_switch(on=True)

    def guard_with(self, guard: Callable[[], None]) -> None:
        """`guard` raises to keep the board from being touched."""
        self.strategy.guard = guard

    def restart_npu(self, seed: int | None = None) -> None:
        """Put a simulated NPU into its state after power-on. A new seed holds for later resets too."""
        assert self.simulation
        self.strategy.guard()
        self.simulation.restart_npu(seed)
        self.strategy.resets += 1

    @contextlib.contextmanager
    def assuming(self, **settings: object) -> Iterator[None]:
        """Judge the board as if its bench file had these settings."""
        stated = self.spec
        self.spec = stated.model_copy(update=settings)
        try:
            yield
        finally:
            self.spec = stated

    def take_violations(self) -> list[str]:
        """The bus rules that a simulation has seen broken since the last call, and its stray writes."""
        return self.simulation.take_violations() if self.simulation else []

    @property
    def power_switch(self) -> Callable[[], None] | None:
        """What cycles the board's power, if the bench can."""
        return self.ladder().get(Reset.POWER.value)

    def ladder(self, for_npu: bool = False) -> dict[str, Callable[[], None]]:
        """The bench's means to get the runner back, or a hung NPU: by name, in the order to try them."""
        fitted = self._npu_resets if for_npu else self.strategy.fitted_resets
        resets = {reset.value: partial(self.strategy.reload, reset) for reset in fitted}
        if for_npu and self._bypass:
            resets = {"a reset of the simulation": partial(self.restart_npu), **resets}
        if not for_npu:
            return {"resynchronizing": self.strategy.resynchronize, **resets}
        stops: dict[str, Callable[[], None]] = {
            "abort": partial(self.write_register, Register.CONTROL, Control.ABORT)
        }
        if (register := self.spec.npu_reset_register) is not None:
            stops["the resource controller's reset"] = partial(self._reset_resource, register)
        # Both stops often hang retroSoC's NPU for good, so they come last, and only after waiting.
        return {**resets, "waiting for the job to end": self._await_job, **stops}

    def explain(self, error: BenchError) -> BenchError:
        """A power driver with `raise_if_ended` may know better than a port why the board fell silent."""
        try:
            getattr(self.strategy.power, "raise_if_ended", lambda: None)()
        except BenchError as cause:
            return cause
        return error

    def read(self, address: int, size: int) -> bytes:
        data: bytes | None = self._directly("read", Span(address, size))
        return self.runner.read(Span(address, size)) if data is None else data

    def read_each(self, spans: Sequence[Span]) -> list[bytes]:
        return self._directly("read_each", spans) or [self.read(*span) for span in spans]

    def write(self, address: int, data: bytes) -> None:
        if not self._directly("write", writes := self._checked([(address, data)])):
            self.runner.write(writes)

    def fill(self, span: Span, pattern: int) -> None:
        self._check_writable(span)
        if not self._directly("fill", span, pattern):
            self.runner.fill(span, pattern)

    def digests(self, spans: Sequence[Span]) -> list[int]:
        """The CRC-32 of each span, computed on the board."""
        return self._directly("digests", spans) or self.runner.digests(spans)

    def read_register(self, register: int) -> int:
        return self.runner.peek(self._npu_address(register))

    def write_register(self, register: int, value: int) -> None:
        if register == Register.CONTROL:
            self._count_job()
        self.runner.poke(self._npu_address(register), value)

    def new_job_id(self, count: int = 1) -> int:
        """The first of `count` tokens that no earlier job has had."""
        return min(itertools.islice(self._job_ids, count))

    def polls_for(self, npu_cycles: int) -> tuple[int, float]:
        """The polls that last at least `npu_cycles`, and the most seconds that they can take."""
        polls = min(npu_cycles * self.spec.core_hz // self.spec.npu_hz // FASTEST_POLL + 1, 0xFFFF_FFFF)
        access = 1 + max(dict(self.spec.cpu_wait_states).values())
        return polls, polls * max(SLOWEST_POLL, MOST_POLL_ACCESSES * access) / self.spec.core_hz

    def run_job(self, base: int, count: int, max_cycles: int, writes: Iterable[Write] = ()) -> JobReport:
        """Store `writes` and run a descriptor array. It is hung if `max_cycles` pass with no result."""
        self._npu_address(0)
        writes = self._checked(writes)
        self._count_job()
        # A user's driver must see every job.
        if not self.spec.hal and (
            report := self._directly("run_job", base, count, self.new_job_id(), max_cycles, writes)
        ):
            return self._with_violations(*report)
        polls, seconds = self.polls_for(max_cycles)
        seconds += self.spec.npu_timeout
        report = self.runner.run_job(base, count, self.new_job_id(), polls, seconds, writes)
        return self._with_violations(report, self.take_violations())

    def holds(self, module: Image) -> bool:
        spans = [Span(address, len(data)) for address, data in module.segments]
        if self.read(spans[0].address, len(module.id)) != module.id.encode():
            return False
        return self.digests(spans) == [zlib.crc32(data) for _, data in module.segments]

    @step("load the module")
    def load(self, module: Image) -> None:
        """Make `module` the one that `call` runs. What the board holds already is judged from the board."""
        self.strategy.module = module
        if not self.holds(module):
            if self.strategy.debug and module.size >= JTAG_FROM_BYTES:
                self.strategy.load_module_over_jtag(module)
            else:
                self.runner.write(self._checked(module.segments))
                self.strategy.loads += 1
            if not self.holds(module):
                raise BenchError(
                    "load", f"the board does not hold what was sent of {module.path}; try `hil doctor`"
                )
        self.fill(module.between("hil_bss_start", "hil_bss_end"), 0)

    def call(
        self,
        arguments: Sequence[int],
        *,
        seconds: float,
        writes: Iterable[Write] = (),
        uses_npu: bool = True,
        skip_thead: bool = False,
    ) -> bytes:
        """Run the loaded module. After `seconds` of the board's time it is stopped, with a TrapError."""
        assert self.strategy.module
        writes = self._checked(writes)
        ticks = min(int(seconds * self.spec.timer_hz) + 1, 0xFFFF_FFFF)
        if uses_npu:
            self._count_job()
            seconds += self.spec.npu_timeout
        return self.runner.call(
            self.strategy.module.id,
            arguments,
            ticks=ticks,
            seconds=seconds,
            writes=writes,
            skip_thead=skip_thead,
        )

    @step("recover the NPU")
    def recover_npu(self) -> str | None:
        """Bring back a hung NPU by the first means that works, and name it. None if nothing does."""
        for means, attempt in self.ladder(for_npu=True).items():
            attempt()
            if self._npu_becomes_ready():
                return means
        return None

    @property
    def missing_wires(self) -> str:
        wires = {"reset line": self.strategy.reset, "power switch": self.strategy.power}
        missing = [name for name, driver in wires.items() if not driver]
        return f"the bench has no {' and no '.join(missing)}" if missing else "not even a power cycle helped"

    def _directly(self, method: str, *arguments: object) -> Any:
        """None if the runner must do it."""
        if not (simulation := self._bypass):
            return None
        self.strategy.guard()
        return simulation.ask(method, *arguments, seconds=self.spec.reply_timeout + self.spec.npu_timeout)

    @staticmethod
    def _with_violations(report: JobReport, violations: Sequence[str]) -> JobReport:
        """A hang is reported as such, whatever came before it."""
        if not violations or report.result.hung:
            return report
        return replace(report, irregularity="; ".join(filter(None, (*violations, report.irregularity))))

    def _await_job(self) -> None:
        """A job that is draining has been stopped already, by the watchdog or an abort."""
        deadline = time.monotonic() + self.spec.reply_timeout + self.spec.npu_timeout
        while time.monotonic() < deadline:
            if self.read_register(Register.STATUS) & (Status.BUSY | Status.DRAINING) != Status.BUSY:
                return
            time.sleep(NPU_SETTLE_SECONDS / 10)

    def _reset_resource(self, register: int) -> None:
        for quiesce_and_reset in (1, 3, 0):
            self.runner.poke(register, quiesce_and_reset)

    def _npu_becomes_ready(self) -> bool:
        deadline = time.monotonic() + NPU_SETTLE_SECONDS
        while True:
            late = time.monotonic() >= deadline
            self.write_register(Register.IRQ_STATE, Irq.ALL)
            if self.read_register(Register.STATUS) & Status.READY:
                return True
            if late:
                return False
            time.sleep(NPU_SETTLE_SECONDS / 10)

    def _identify_npu(self) -> None:
        seen = "a bus error"
        with contextlib.suppress(TrapError):
            identity, version = self.read_register(Register.IP_ID), self.read_register(Register.IP_VERSION)
            seen = f"IP_ID {identity:#010x} and IP_VERSION {version:#010x}"
            if identity == IDENTITY[Register.IP_ID] and version >> 16 == 1:
                self._npu_version = f"{version >> 16}.{version & 0xFFFF}"
                return
        raise UnrecoverableError(
            "npu-identity",
            f"read {seen} at {self._npu_address(0):#010x}, expected IP_ID {IDENTITY[Register.IP_ID]:#010x} "
            "and version 1; check that the SoC was built with the NPU, and `npu_base`",
        )

    def _npu_address(self, register: int) -> int:
        if self.spec.npu_base is None:
            raise InputError(f"board {self.name} has no NPU, so it cannot run raw jobs")
        return self.spec.npu_base + register

    def _notice_reset(self) -> None:
        if self._jobs_counted_from != self.strategy.resets:
            self._jobs_counted_from, self._jobs = self.strategy.resets, 0

    def _count_job(self) -> None:
        self._notice_reset()
        self._jobs += 1

    def _checked(self, writes: Iterable[Write]) -> list[Write]:
        writes = list(writes)
        for address, data in writes:
            self._check_writable(Span(address, len(data)))
        return writes

    def _check_writable(self, span: Span) -> None:
        layout = self.spec.layout
        if not self.spec.in_ram(span) or span.overlaps(layout.runner.span) or span.overlaps(layout.fast.span):
            raise InputError(
                f"{span.address:#010x} to {span.end:#010x} is not RAM that the runner "
                f"leaves free on {self.name}"
            )
