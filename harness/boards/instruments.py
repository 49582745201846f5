"""The controls and meters of a bench, as its file states them under NpuBoard."""

import shlex
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from harness.userfiles import UserModel, unknown_name

HERTZ = {"hz": 1, "khz": 10**3, "mhz": 10**6, "ghz": 10**9}
VALUE = "{value}"  # in a control's command


def _command(text: str) -> str:
    if not shlex.split(text):
        raise ValueError("the command is empty")
    return text


Name = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]{0,39}$")]
Number = Annotated[float, Field(allow_inf_nan=False)]
Command = Annotated[str, AfterValidator(_command)]


class Instrument(UserModel):
    command: Command | None = None
    driver: str | None = None  # a labgrid driver of the target: its class, or its `name`
    method: str | None = None
    timeout: float = Field(default=60, gt=0, le=86_400)


class ControlSpec(Instrument):
    unit: str = ""
    min: Number
    max: Number
    nominal: Number
    safe: Number | None = None
    settle: float = Field(default=0, ge=0, le=86_400)
    read_back: Name | None = None  # a meter that must agree, in the control's unit
    tolerance: float | None = Field(default=None, ge=0)
    clock: Literal["npu_hz", "core_hz"] | None = None  # the board's clock that it sets

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.command) == bool(self.driver) or bool(self.driver) != bool(self.method):
            raise ValueError("give a `command`, or a `driver` and its `method`")
        if self.command and VALUE not in self.command:
            raise ValueError(f"the command must have {VALUE} where the value goes")
        for key, value in (("nominal", self.nominal), ("safe", self.safe_value)):
            if not self.min <= value <= self.max:
                raise ValueError(f"{key} is {value:g}, outside the limits of {self.min:g} to {self.max:g}")
        if (self.read_back is None) != (self.tolerance is None):
            raise ValueError("`read_back` and its `tolerance` go together")
        if self.clock and (self.unit.lower() not in HERTZ or self.min <= 0):
            raise ValueError("a clock has the unit Hz, kHz, MHz or GHz, and a `min` above 0")
        return self

    @property
    def safe_value(self) -> float:
        return self.nominal if self.safe is None else self.safe

    def hertz(self, value: float) -> int:
        return round(value * HERTZ[self.unit.lower()])


class Meter(Instrument):
    measures: Literal["power", "current", "energy", "voltage", "temperature"]
    visa: str | None = None  # the address of a SCPI instrument
    visa_library: str = ""
    setup: tuple[str, ...] = ()
    query: str | None = None
    scale: Number = 1  # from a reading to watts, amperes, joules, volts or degrees Celsius
    volts: Annotated[Number, Field(gt=0)] | Name | None = None  # of a current: fixed, or a control or a meter

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(map(bool, (self.command, self.driver, self.visa))) != 1:
            raise ValueError("give one of `command`, `driver` and `visa`")
        if bool(self.visa) != bool(self.query) or (not self.visa and (self.setup or self.visa_library)):
            raise ValueError("`visa` needs a `query`, and `query`, `setup` and `visa_library` need `visa`")
        if self.method and not self.driver:
            raise ValueError("`method` needs a `driver`")
        if (self.measures == "current") != (self.volts is not None):
            raise ValueError("a meter of current needs `volts`, the rail's voltage, and no other takes it")
        return self


def check_rails(controls: dict[str, ControlSpec], meters: dict[str, Meter]) -> None:
    """That each name of a control or a meter means one."""
    for name, control in controls.items():
        if control.read_back and control.read_back not in meters:
            raise ValueError(f"controls.{name}.read_back: {unknown_name('meter', control.read_back, meters)}")
    voltages = {name for name, meter in meters.items() if meter.measures == "voltage"}
    voltages |= {name for name, control in controls.items() if control.unit == "V"}
    for name, meter in meters.items():
        if isinstance(meter.volts, str) and meter.volts not in voltages:
            raise ValueError(
                f"meters.{name}.volts: '{meter.volts}' is no meter of voltage, and no control with the unit V"
            )
