"""JTAG scans through a CMSIS-DAP probe, many to a packet. Every scan starts and ends in Run-Test/Idle."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from harness.debug.probes import DRIVER_ERRORS, JTAG_PROBES, has_jtag, packet_interface, probe_error
from harness.errors import BenchError

Words = NDArray[np.uint64]

_JTAG_SEQUENCE = 0x14
_MAX_SEQUENCES = 255
_MAX_CYCLES = 64
_LEAD_IN = 2  # Select to Capture to Shift: TMS is low, so these share a sequence with the data
_NTRST = 1 << 5


class _Run(NamedTuple):
    """Cycles with TMS held: one CMSIS-DAP sequence."""

    cycles: int
    tms: int
    capture: bool = False

    @property
    def size(self) -> int:
        return (self.cycles + 7) // 8

    def encode(self) -> bytes:
        return bytes([self.capture << 7 | self.tms << 6 | self.cycles % _MAX_CYCLES]) + bytes(self.size)


def _runs(bits: int, idle: int, instruction: bool) -> list[_Run]:
    select = _Run(2 if instruction else 1, tms=1)
    body = _Run(_LEAD_IN + bits - 1, tms=0, capture=True)
    last_bit_and_update = _Run(2, tms=1, capture=bits <= 32)  # a DMI reply's last bit is of no use
    rest = [_Run(min(_MAX_CYCLES, idle - done), tms=0) for done in range(0, idle, _MAX_CYCLES)]
    return [select, body, last_bit_and_update, *rest]


class Cable:
    def __init__(self, link: Any, frequency_hz: int) -> None:
        self._link = link
        self._interface = packet_interface(link)
        self._trouble: str | None = None
        self.round_trips = 0
        try:
            if not has_jtag(link):
                raise BenchError("probe", f"the probe {link.get_unique_id()} has no JTAG. {JTAG_PROBES}")
            with self._talking():
                link.connect(link.PORT.JTAG)
                link.set_clock(frequency_hz)
        except BenchError:
            self.close()
            raise

    @contextmanager
    def _talking(self) -> Iterator[None]:
        """After an exchange that did not finish, a late reply could be taken for a later request's."""
        if self._trouble is not None:
            raise probe_error(self._link.get_unique_id(), self._trouble)
        self._trouble = "an exchange was interrupted"
        try:
            yield
        except DRIVER_ERRORS as error:
            self._trouble = str(error)
            raise probe_error(self._link.get_unique_id(), error) from error
        self._trouble = None

    def reset_tap(self) -> None:
        """By TMS too, for a probe with no TRST pin. Only TRST resets retroSoC's debug transport."""
        with self._talking():
            self._link.pin_access(_NTRST, 0)
            self._link.jtag_sequence(8, 1, False, 0)
            self._link.pin_access(_NTRST, _NTRST)
            self._link.jtag_sequence(8, 1, False, 0)
            self._link.jtag_sequence(1, 0, False, 0)
        self.round_trips += 5

    def scan_one(self, value: int, bits: int, *, instruction: bool = False) -> int:
        return int(self.scan(np.array([value], np.uint64), bits, 1, instruction=instruction)[0])

    def scan(self, values: Words, bits: int, idle: int, *, instruction: bool = False) -> Words:
        """Shift each value through a register of up to 63 bits; return what came out.

        `idle` (at least 1) cycles follow each scan. The top bit of a register past 32 bits reads as 0.
        """
        runs = _runs(bits, idle, instruction)
        body, last = values << np.uint64(_LEAD_IN), values >> np.uint64(bits - 1)
        with self._talking():
            if per_packet := self._scans_per_packet(runs):
                body, last = self._scan_batched(runs, body, last, per_packet)
            else:
                body, last = self._scan_singly(runs, body, last)
        return np.asarray(body >> _LEAD_IN & ((1 << bits - 1) - 1) | (last & 1) << (bits - 1), np.uint64)

    def _scans_per_packet(self, runs: list[_Run]) -> int:
        if self._interface is None:
            return 0
        room: int = self._interface.packet_size - 2
        return min(room // sum(1 + run.size for run in runs), _MAX_SEQUENCES // len(runs))

    def _scan_singly(self, runs: list[_Run], body: Words, last: Words) -> tuple[Words, Words]:
        """pyOCD's public call, at one round trip for each run."""
        seen = np.zeros((len(body), len(runs)), np.uint64)
        for row, tdi in enumerate(zip(body.tolist(), last.tolist(), strict=True)):
            for column, run in enumerate(runs):
                bits = tdi[column - 1] if column in (1, 2) else 0
                tdo = self._link.jtag_sequence(run.cycles, run.tms, run.capture, bits)
                if run.capture:
                    seen[row, column] = (tdo or 0) & ((1 << run.cycles) - 1)
        self.round_trips += seen.size
        return seen[:, 1], seen[:, 2]

    def _scan_batched(
        self, runs: list[_Run], body: Words, last: Words, per_packet: int
    ) -> tuple[Words, Words]:
        size = runs[1].size
        rows = np.tile(np.frombuffer(b"".join(run.encode() for run in runs), np.uint8), (len(body), 1))
        rows[:, 3 : 3 + size] = body.astype("<u8").view(np.uint8).reshape(-1, 8)[:, :size]
        rows[:, 4 + size] = last
        reply_bytes = size + runs[2].capture
        groups = [rows[start : start + per_packet] for start in range(0, len(rows), per_packet)]
        replies = self._exchange(
            [bytes([_JTAG_SEQUENCE, len(group) * len(runs)]) + group.tobytes() for group in groups],
            [len(group) * reply_bytes for group in groups],
        )
        tdo = np.frombuffer(replies, np.uint8).reshape(-1, reply_bytes)
        padded = np.zeros((len(tdo), 8), np.uint8)
        padded[:, :size] = tdo[:, :size]
        return padded.view("<u8").ravel(), tdo[:, -1].astype(np.uint64) * runs[2].capture

    def _exchange(self, packets: Sequence[bytes], reply_sizes: Sequence[int]) -> bytes:
        """Keep as many packets under way as the probe has buffers for."""
        interface, replies, sent = self._interface, bytearray(), 0
        for answered, size in enumerate(reply_sizes):
            while sent < min(len(packets), answered + max(1, interface.packet_count)):
                interface.write(list(packets[sent]))  # the HID back ends pad a list in place
                sent += 1
            reply = bytes(interface.read())
            if reply[:2] != bytes([_JTAG_SEQUENCE, 0]) or len(reply) < 2 + size:
                raise ConnectionError(
                    f"it answered a JTAG sequence with {len(reply)} bytes: {reply[:4].hex()}"
                )
            replies += reply[2 : 2 + size]
        self.round_trips += len(packets)
        return bytes(replies)

    def close(self) -> None:
        with suppress(BenchError), self._talking():
            self._link.disconnect()
        self._trouble = "it has been closed"
        with suppress(*DRIVER_ERRORS):
            self._link.close()
