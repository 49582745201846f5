"""Reading a bench's meters: by a command, over SCPI, or through a labgrid driver."""

import contextlib
import math
import re
from collections.abc import Iterator
from typing import Any

from harness.bench.board import Board
from harness.errors import BenchError, InputError, UnrecoverableError
from harness.sweep.instruments import Connection

UNITS = {"power": "W", "current": "A", "energy": "J", "voltage": "V", "temperature": "°C"}
_PREFIXES = {"": 1, "k": 1e3, "m": 1e-3, "u": 1e-6, "\N{MICRO SIGN}": 1e-6, "n": 1e-9}
# sigrok-cli puts the channel before it and "DC" after it.
_READING = re.compile(r"(?:\w+: )?([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(\S*)(?: DC)?(?: AUTO)?")
_OVERLOAD = 9.9e37  # SCPI's infinity; its "not a number" is 9.91e37


class MeterError(UnrecoverableError):
    """It says nothing about the board, so the board is neither recovered nor blamed."""


class MeterReader:
    def __init__(self, board: Board, name: str) -> None:
        self.name, self.settings = name, board.spec.meters[name]
        self.connection = connection = Connection(board, f"meter {name}", self.settings)
        self._instrument: Any = None
        if self.settings.visa:
            try:
                import pyvisa
            except ImportError:
                raise InputError(
                    f"{connection.title} needs PyVISA: pip install 'npu-hil[instruments]'"
                ) from None
            self._pyvisa = pyvisa
        elif connection.driver and not self.settings.method:
            kinds = {cls.__name__ for cls in type(connection.driver).__mro__}
            self._is_multimeter = "SigrokDmmDriver" in kinds
            if not kinds & {"SigrokDmmDriver", "SigrokPowerDriver"}:
                raise InputError(f"{connection.title}: give the `method` that reads {self.settings.driver}")
            if not self._is_multimeter and self.settings.measures not in ("power", "current", "voltage"):
                raise InputError(f"{connection.title}: a supply measures power, current or voltage")

    def read(self) -> float:
        """In the SI unit of what it measures."""
        try:
            if self.settings.command:
                value = self._number(self.connection.run())
            elif self.settings.visa:
                value = self._number(self._query())
            elif self.settings.method:
                value = self._number(str(self.connection.call(self.settings.method)))
            else:
                value = self._multimeter() if self._is_multimeter else self._supply()
        except BenchError as error:
            raise MeterError(error.stage, error.message) from None
        if not math.isfinite(value) or abs(value) >= _OVERLOAD:
            raise self.error(f"it reads {value:g}, which means that it is out of range")
        return value * self.settings.scale

    def close(self) -> None:
        if instrument := self._instrument:
            self._instrument = None
            with self._visa_errors():
                instrument.close()

    def error(self, message: str) -> MeterError:
        return MeterError(self.connection.title, message)

    def _number(self, text: str) -> float:
        unit, found = UNITS[self.settings.measures], _READING.fullmatch(text.strip())
        if not found or (
            found[2] and (not found[2].endswith(unit) or found[2][: -len(unit)] not in _PREFIXES)
        ):
            raise self.error(f"expected one number, such as 0.012 or 12 m{unit}, and got {text[:80]!r}")
        return float(found[1]) * _PREFIXES[found[2].removesuffix(unit)]

    def _supply(self) -> float:
        seen = self.connection.call("measure")
        return float((seen | {"power": seen["voltage"] * seen["current"]})[self.settings.measures])

    def _multimeter(self) -> float:
        self.connection.call("capture", 1, float(self.settings.timeout) / 2)
        unit, values = self.connection.call("stop")
        wanted = UNITS[self.settings.measures]
        if not values:
            raise self.error("the multimeter gave no reading")
        # With a scale it may be across a shunt.
        if self.settings.scale == 1 and unit.split()[:1] != [wanted]:
            raise self.error(
                f"the multimeter reads '{unit}' and not {wanted}; turn its dial, or give `scale`"
            )
        return float(values[0])

    def _query(self) -> str:
        settings = self.settings
        with self._visa_errors():
            if not self._instrument:
                file, at, backend = settings.visa_library.partition("@")
                beside = self.connection.folder / file
                library = f"{beside if beside.is_file() else file}{at}{backend}"
                self._instrument = self._pyvisa.ResourceManager(library).open_resource(
                    str(settings.visa),
                    read_termination="\n",
                    write_termination="\n",
                    timeout=math.ceil(1000 * settings.timeout),
                )
                for command in settings.setup:
                    self._instrument.write(command)
            return str(self._instrument.query(settings.query))

    @contextlib.contextmanager
    def _visa_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # PyVISA's back ends share no exception class
            raise self.error(f"{self.settings.visa}: {' '.join(str(error).split())[:300]}") from None
