"""A DebugPort on OpenOCD, for FTDI and J-Link adapters and for a simulator's remote_bitbang port."""

import math
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from harness.debug.openocd_process import OpenOcdProcess, quote
from harness.debug.port import (
    CSR_NUMBERS,
    GPR_NAMES,
    WIRING_ADVICE,
    check_address_range,
    check_idcode,
    gpr_number,
)
from harness.errors import BenchError, InputError

_CHUNK = 8192  # keeps each command short, and with it the time that OpenOCD can outlast us
_SIMULATED_CHUNK = 1024  # some 100,000 of its cycles, and 256 round trips
_CORE_SECONDS = 2  # to halt, or to finish a debug command, as in OpenOCD
_RESET_SECONDS = 30
_OUR_TARGET = "npu_hil.cpu"
_CORE_ADVICE = "Expected a halted RISC-V core: check its clock and reset, or power-cycle the board"
_MEMORY_ADVICE = "Expected a halted core and memory at that address: check the board's `memories` and supply"

# An adapter that also speaks SWD takes that by default, at the first command that needs a transport.
_SELECT_JTAG = "if {[adapter name] ne {undefined}} {transport select jtag}"
_SCAN_CHAIN = "catch {adapter assert trst; adapter deassert trst}; catch {jtag arp_init}"
_RISCV_TARGETS = "lmap t [target names] {if {[$t cget -type] ne {riscv}} continue; set t}"


def open_openocd(
    *,
    config: Sequence[Path] = (),
    commands: Sequence[str] = (),
    remote_bitbang: tuple[str, int] | None = None,
    adapter_serial: str | None = None,
    idcode: int | None,
    frequency_hz: int | None = None,
    executable: str = "openocd",
    extra_timeout: float = 0,
) -> "OpenOcdPort":
    """`config` files, then Tcl `commands`, set up the adapter. A missing TAP or target is added.

    Their `reset_config` and `adapter speed` replace ours, unless `frequency_hz` is given.
    `extra_timeout` is for a simulated SoC, and lengthens every wait by that many seconds.
    """
    setup = _setup(config, commands, remote_bitbang, adapter_serial, idcode, frequency_hz)
    return OpenOcdPort(
        executable, setup, idcode, abrupt=remote_bitbang is not None, extra_timeout=extra_timeout
    )


def script_for_gdb(
    *,
    config: Sequence[Path] = (),
    commands: Sequence[str] = (),
    remote_bitbang: tuple[str, int] | None = None,
    adapter_serial: str | None = None,
    idcode: int | None,
    frequency_hz: int | None = None,
) -> list[str]:
    """The lines of a configuration with which OpenOCD serves GDB on a pipe, and resets nothing."""
    target = f"target create {_OUR_TARGET} riscv -chain-position [lindex [jtag names] 0]"
    return [
        "gdb_port pipe; telnet_port disabled; tcl_port disabled",
        *_setup(config, commands, remote_bitbang, adapter_serial, idcode, frequency_hz),
        f"if {{[target names] eq {{}}}} {{{target}}}",
    ]


def _setup(
    config: Sequence[Path],
    commands: Sequence[str],
    remote_bitbang: tuple[str, int] | None,
    adapter_serial: str | None,
    idcode: int | None,
    frequency_hz: int | None,
) -> list[str]:
    if not (config or commands or remote_bitbang):
        raise InputError("OpenOCD needs an adapter: give `config`, `commands` or `remote_bitbang`")
    setup = ["reset_config trst_only", "adapter speed 10000", f"proc jtag_init {{}} {{{_SCAN_CHAIN}}}"]
    if adapter_serial:
        setup.append(f"adapter serial {quote(adapter_serial)}")
    if remote_bitbang:
        host, port = remote_bitbang
        setup += [
            "adapter driver remote_bitbang",
            f"remote_bitbang host {quote(host)}",
            f"remote_bitbang port {port:d}",
        ]
    for line in (*(f"script {quote(path)}" for path in config), *commands):
        setup += [line, _SELECT_JTAG]
    if frequency_hz is not None:
        setup.append(f"adapter speed {max(1, frequency_hz // 1000)}")
    expected = "" if idcode is None else f" -expected-id {idcode:#x}"
    setup.append(f"if {{[jtag names] eq {{}}}} {{jtag newtap soc cpu -irlen 5{expected}}}")
    return setup


class OpenOcdPort:
    """OpenOCD first starts with no target of ours: examining one would send commands to any TAP at all."""

    def __init__(
        self, executable: str, setup: Sequence[str], idcode: int | None, *, abrupt: bool, extra_timeout: float
    ) -> None:
        self._executable, self._setup, self._idcode, self._abrupt = executable, setup, idcode, abrupt
        self._extra_timeout = math.ceil(extra_timeout)
        self._chunk = _SIMULATED_CHUNK if extra_timeout else _CHUNK
        self._halt_ms = 1000 * (_CORE_SECONDS + self._extra_timeout)
        self._folder = tempfile.TemporaryDirectory(prefix="npu-hil-openocd-")
        self._block = Path(self._folder.name, "block.bin")
        try:
            self._start()
        except BaseException:
            self._folder.cleanup()
            raise

    def _start(self, *more_setup: str) -> None:
        setup = [*self._setup, *more_setup]
        if extra := self._extra_timeout:  # OpenOCD has these commands only once it has a RISC-V target
            waits = {"command": _CORE_SECONDS + extra, "reset": _RESET_SECONDS + extra}
            setup += [f"catch {{riscv set_{what}_timeout_sec {seconds}}}" for what, seconds in waits.items()]
        self._openocd = OpenOcdProcess(self._executable, setup, abrupt=self._abrupt, extra_timeout=extra)

    def idcode(self) -> int:
        return self._find_tap()[1]

    def _jtag(self, script: str) -> str:
        return self._openocd.run(script, "jtag-idcode", WIRING_ADVICE)

    def _find_tap(self) -> tuple[str, int]:
        """The name and the IDCODE of the SoC's TAP."""
        taps = self._jtag(f"{_SCAN_CHAIN}; jtag names").split()
        tap = taps[0] if len(taps) == 1 else self._choose_tap(taps)
        return tap, check_idcode(int(self._jtag(f"irscan {quote(tap)} 1; drscan {quote(tap)} 32 0"), 16))

    def _choose_tap(self, taps: Sequence[str]) -> str:
        chain = {tap: int(self._jtag(f"jtag cget {quote(tap)} -idcode"), 0) & 0xFFFF_FFFF for tap in taps}
        check_idcode(max(chain.values()))
        fitting = [tap for tap in taps if self._idcode in (None, chain[tap])]
        targets = self._targets()
        chosen = [tap for tap in fitting if tap in targets] or fitting
        if any(re.fullmatch(r"auto\d+\.tap", tap) for tap in taps):  # OpenOCD only guesses their IR lengths
            advice = "Declare each TAP with `jtag newtap` in `config` or `commands`, in this order"
        elif len(chosen) != 1:
            advice = "Set `idcode` to the SoC's; of twins, give only the board's a `target create ... riscv`"
        else:
            return chosen[0]
        found = ", ".join(f"{idcode:#010x}" for idcode in chain.values())
        raise BenchError(
            "jtag-idcode", f"found a chain of TAPs ({found}), expected to know the SoC's. {advice}"
        )

    def _targets(self) -> dict[str, str]:
        """OpenOCD's RISC-V targets, by their TAP."""
        names = self._jtag(_RISCV_TARGETS).split()
        return {self._jtag(f"{quote(name)} cget -chain-position"): name for name in reversed(names)}

    def _attach(self) -> None:
        tap, _ = self._find_tap()
        target = self._targets().get(tap)
        active = "expr {[[target current] was_examined] && ([riscv dmi_read 0x10] & 1)}"
        if target and self._core(f"targets {quote(target)}; {active}") == "1":
            return
        # Targets are only made at the start. And after a power cycle, all that OpenOCD has cached is wrong.
        self._openocd.close()
        if target in (None, _OUR_TARGET):
            self._start(f"target create {_OUR_TARGET} riscv -chain-position {quote(tap)}")
        else:
            self._start()
        self._core(f"targets {quote(target or _OUR_TARGET)}")

    def _core(self, script: str) -> str:
        return self._openocd.run(script, "halt", _CORE_ADVICE)

    def halt(self) -> None:
        self._attach()
        self._core(f"halt {self._halt_ms}")

    def resume(self, address: int | None = None) -> None:
        # OpenOCD does the fence.i.
        self._core("foreach mode {m s u} {riscv set_ebreak$mode off}")
        self._core("resume" if address is None else f"resume {address:#x}")

    def reset(self, halt: bool) -> None:
        self._attach()
        self._core(f"reset halt; wait_halt {self._halt_ms}")
        if not halt:
            self.resume()

    def read(self, address: int, size: int) -> bytes:
        check_address_range(address, size)
        return b"".join(
            self._read_chunk(address + offset, min(self._chunk, size - offset))
            for offset in range(0, size, self._chunk)
        )

    def _read_chunk(self, address: int, size: int) -> bytes:
        self._openocd.run(f"dump_image {quote(self._block)} {address:#x} {size}", "load", _MEMORY_ADVICE)
        data = self._block.read_bytes()
        if len(data) != size:
            raise BenchError("load", f"OpenOCD read {len(data)} bytes, expected {size}. Is the disk full?")
        # OpenOCD 0.12 gives zeros for the words of a block that trap, but reports a single word that does.
        for edge in (0, size - 1):
            if size > 4 and data[edge] == 0:
                self._openocd.run(f"read_memory {(address + edge) & ~3:#x} 32 1", "load", _MEMORY_ADVICE)
        return data

    def write(self, address: int, data: bytes) -> None:
        check_address_range(address, len(data))
        for offset in range(0, len(data), self._chunk):
            self._block.write_bytes(data[offset : offset + self._chunk])
            script = f"load_image {quote(self._block)} {address + offset:#x} bin"
            self._openocd.run(script, "load", _MEMORY_ADVICE)

    def read_register(self, name: str) -> int:
        return int(self._core(f"lindex [get_reg -force {_register(name)}] 1"), 16)

    def write_register(self, name: str, value: int) -> None:
        self._core(f"set_reg {{{_register(name)} {value & 0xFFFF_FFFF:#x}}}")

    def close(self) -> None:
        self._openocd.close()
        self._folder.cleanup()


def _register(name: str) -> str:
    return name if name == "pc" or name in CSR_NUMBERS else GPR_NAMES[gpr_number(name)]
