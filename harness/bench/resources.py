"""labgrid resources: the facts of a bench."""

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import attr
from labgrid.factory import target_factory
from labgrid.resource.base import SerialPort
from labgrid.resource.common import NetworkResource, Resource
from pydantic import BaseModel

from harness.boards.ports import load_spec
from harness.boards.spec import FORMER_KEYS, BoardSpec
from harness.boards.virtual import VirtualSettings
from harness.toolchain.verilator import build_simulator
from harness.userfiles import validate

Class = TypeVar("Class", bound=type)
_LEFT_OUT = ...  # not None, as `npu_base: null` overrides the port's value


def _with_keys_of(model: type[BaseModel], *former: str) -> Callable[[Class], Class]:
    """Let labgrid pass on each of the model's keys. The model checks the values."""

    def decorate(cls: Class) -> Class:
        for key in (*model.model_fields, *former):
            setattr(cls, key, attr.ib(default=_LEFT_OUT))
        attr.s(eq=False)(cls)
        target_factory.reg_resource(cls)
        return cls

    return decorate


def _given(resource: Resource, model: type[BaseModel], *former: str) -> dict[str, Any]:
    keys = (*model.model_fields, *former)
    return {key: getattr(resource, key) for key in keys if getattr(resource, key) is not _LEFT_OUT}


def base_folder(target: Any) -> Path:
    """What paths in the bench file are relative to."""
    return Path(target.env.config.base) if target.env else Path.cwd()


@_with_keys_of(BoardSpec, *FORMER_KEYS)
class NpuBoard(Resource):
    """What the board is. Its keys override those of its port's board.yaml."""

    def spec(self) -> BoardSpec:
        settings = _given(self, BoardSpec, *FORMER_KEYS)
        return load_spec(settings, base_folder(self.target), f"{self.target.name}: NpuBoard")


@_with_keys_of(VirtualSettings)
class VirtualBoard(SerialPort):
    """A board in a process. VirtualPowerDriver starts it and fills in its serial port and probe."""

    speed: int = attr.ib(default=921_600, validator=attr.validators.instance_of(int))
    probe_id: str | None = attr.ib(default=None, init=False)
    bitbang: tuple[str, int] | None = attr.ib(default=None, init=False)

    def settings(self, say: Callable[[str], None] = lambda text: None) -> VirtualSettings:
        """With `rtl` replaced by its simulator, which may have to be built."""
        where = f"{self.target.name}: VirtualBoard"
        settings = validate(VirtualSettings, _given(self, VirtualSettings), where)
        if not (rtl := settings.rtl):
            return settings
        divider = max(1, round(settings.npu_hz / settings.core_hz))
        program = build_simulator(rtl, base_folder(self.target), divider, say)
        command = shlex.join([str(program), *(f"+{word.removeprefix('+')}" for word in rtl.plusargs)])
        return settings.model_copy(update={"rtl": None, "npu_command": command, "npu_protocol": 2})


@target_factory.reg_resource
@attr.s(eq=False)
class CmsisDapProbe(Resource):
    """A CMSIS-DAP probe on this machine's USB. Without `serial` it must be the only one."""

    serial: str | None = attr.ib(
        default=None, validator=attr.validators.optional(attr.validators.instance_of(str))
    )

    @property
    def probe_id(self) -> str | None:
        return self.serial


@target_factory.reg_resource
@attr.s(eq=False)
class NetworkCmsisDapProbe(NetworkResource):
    """A probe that `hil probe-server` or a virtual board serves over TCP."""

    port: int = attr.ib(validator=attr.validators.instance_of(int))

    @property
    def probe_id(self) -> str:
        from labgrid.util.proxy import proxymanager

        host, port = proxymanager.get_host_and_port(self)
        return f"tcp:{host}:{port}"
