"""A CMSIS-DAP probe with a JTAG port, as far as pyOCD and OpenOCD use one for RISC-V."""

from collections.abc import Callable

from harness.debug.dap_tcp import REQUEST, RESPONSE, frame, take_packet
from harness.virtual.jtag.tap import NoTap, Tap

_INFO, _HOST_STATUS, _CONNECT, _DISCONNECT, _TRANSFER_CONFIGURE = range(5)
_SWJ_PINS, _SWJ_CLOCK, _SWJ_SEQUENCE, _JTAG_SEQUENCE, _JTAG_CONFIGURE = 0x10, 0x11, 0x12, 0x14, 0x15
_OK, _ERROR = b"\x00", b"\xff"
_JTAG = 2  # both the port's number and its capability bit
_NTRST = 1 << 5
_PACKET_COUNT = 4

# For each value of a sequence's first byte: cycles, TMS, bytes of TDI, whether TDO is captured.
_SEQUENCES = [
    (info & 63 or 64, info >> 6 & 1, ((info & 63 or 64) + 7) // 8, info >> 7) for info in range(256)
]


class DapProbe:
    """One host's conversation with the probe."""

    def __init__(self, tap: Callable[[], Tap | NoTap], packet_bytes: int) -> None:
        self._tap = tap
        self._packet_bytes = packet_bytes
        self._connected = False
        self._received = bytearray()

    def feed(self, data: bytes) -> bytes:
        self._received += data
        replies = bytearray()
        while (packet := take_packet(self._received, REQUEST)) is not None:
            replies += frame(self.answer(packet), RESPONSE)
        return bytes(replies)

    def answer(self, packet: bytes) -> bytes:
        if not 0 < len(packet) <= self._packet_bytes:
            return _ERROR
        try:
            body = self._run(packet)
        except IndexError:  # the packet ends before its arguments do
            body = _ERROR
        return _ERROR if body is None else packet[:1] + body

    def _run(self, packet: bytes) -> bytes | None:
        command = packet[0]
        if command == _JTAG_SEQUENCE:
            return self._jtag_sequences(packet) if self._connected else _ERROR
        if command == _INFO:
            value = self._info(packet[1])
            return bytes([len(value)]) + value
        if command == _CONNECT:
            self._connected = packet[1] in (0, _JTAG)
            return bytes([_JTAG * self._connected])
        if command == _SWJ_PINS:
            if packet[2] & ~packet[1] & _NTRST:
                self._tap().reset()
            return bytes([(packet[1] | ~packet[2]) & 0xF7 | self._tap().tdo << 3])
        if command == _SWJ_SEQUENCE:
            for bit in range(packet[1] or 256):
                self._tap().clock(1, packet[2 + bit // 8] >> bit % 8 & 1, 1)
        elif command == _DISCONNECT:
            self._connected = False
        elif command not in (_HOST_STATUS, _TRANSFER_CONFIGURE, _SWJ_CLOCK, _JTAG_CONFIGURE):
            return None
        return _OK

    def _info(self, item: int) -> bytes:
        return {
            0x01: b"npu-hil\0",
            0x02: b"Virtual CMSIS-DAP\0",
            0x03: b"VIRTUAL\0",
            0x04: b"2.0.0\0",
            0xF0: bytes([_JTAG]),
            0xFE: bytes([_PACKET_COUNT]),
            0xFF: self._packet_bytes.to_bytes(2, "little"),
        }.get(item, b"")

    def _jtag_sequences(self, packet: bytes) -> bytes:
        clock, reply, end = self._tap().clock, _OK, 2
        for _ in range(packet[1]):
            cycles, tms, size, capture = _SEQUENCES[packet[end]]
            end += 1 + size
            tdi = packet[end - 1] if size == 1 else int.from_bytes(packet[end - size : end], "little")
            tdo = clock(cycles, tms, tdi)
            if capture:
                reply += tdo.to_bytes(size, "little")
        return reply if end <= len(packet) else _ERROR
