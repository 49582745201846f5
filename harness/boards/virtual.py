"""How a virtual board is built: the JSON that `python -m harness.virtual --config` takes."""

from enum import IntFlag
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from harness.boards.rtl import RtlSettings
from harness.boards.spec import CacheKind, CpuWaitStates, OwnLatency
from harness.userfiles import UserModel

STARVE_REGISTER = 0x2000_AFFC  # of the bench around RTL; the chip has none
FENCE_REGISTER = 0x2000_AFF8  # of every virtual board; the chip has none

Port = Annotated[int, Field(ge=0, le=65535)]  # 0 takes a free one
Hertz = Annotated[int, Field(ge=1_000_000, le=2_000_000_000)]
FlashPart = Literal["W25Q128JV", "W25Q128JW"]  # 3.3 V and 1.8 V


class Fenced(IntFlag):
    """What FENCE_REGISTER reads: where the core has executed a fence."""

    BEFORE_START = 1  # between the register's last read and the last START
    AFTER_END = 2  # since it first read that this job had ended


class VirtualSettings(UserModel):
    defects: tuple[str, ...] = ()
    seed: int = Field(default=0, ge=0)
    powered: bool = False
    paced: bool = False
    needs_bitstream: bool = False
    boot_seconds: float = Field(default=0, ge=0, le=3600)  # from power-on until JTAG and the UART answer

    core_hz: Hertz = 24_000_000
    npu_hz: Hertz = 72_000_000
    timer_hz: int = Field(default=1_000_000, ge=1_000, le=100_000_000)
    cycle_counter_start: int = Field(default=0, ge=0, lt=1 << 62)
    # A bench file's NpuBoard gives these two, unless the board is to differ from what is stated of it.
    cpu_model: Literal["lp-1", "hazard3"] = "lp-1"
    cpu_wait_states: CpuWaitStates = CpuWaitStates()
    cache: CacheKind = "none"
    bus_errors_trap: bool = False
    psram: bool = False

    rtl: RtlSettings | None = None  # the bench builds it, and passes it on as `npu_command`
    npu_command: str | None = None
    npu_protocol: Literal[1, 2] = 1
    npu_idle_limit: int = Field(
        default=200_000, ge=1_000, lt=1 << 40
    )  # cycles; longer without traffic is a hang
    random_state: bool = True  # of what has no reset; or else it starts at 0
    back_pressure: float = Field(default=0, ge=0, le=90)  # the percentage of cycles in which a channel waits
    read_latency: int = Field(default=1, ge=1, le=10_000)
    write_latency: int = Field(default=1, ge=1, le=10_000)
    read_gap: int = Field(default=0, ge=0, le=10_000)
    write_gap: int = Field(default=0, ge=0, le=10_000)
    # Of the memories that differ from those four.
    latencies: dict[Literal["sram", "sdram", "psram", "flash"], OwnLatency] = Field(default_factory=dict)
    jitter: float = Field(default=0, ge=0, le=100)  # at most this percentage of a job's stall cycles is added

    flash_file: Path | None = None
    flash_image: Path | None = None
    flash_part: FlashPart = "W25Q128JV"
    flash_quad_enabled: bool = True

    jtag: bool = True
    dap_port: Port = 0
    bitbang_port: Port = 0
    control_port: Port = 0
    dap_packet_bytes: int = Field(default=512, ge=64, le=32_768)
