import pytest

from harness.debug.loader import load
from harness.errors import BenchError, InputError
from harness.npu.descriptor import Span

RAM = [Span(0x1000, 0x100), Span(0x4000, 0x100)]


class Port:
    def __init__(self, address_lines: int = -1) -> None:
        self.cells: dict[int, int] = {}
        self.address_lines = address_lines
        self.halted = False

    def halt(self) -> None:
        self.halted = True

    def write(self, address: int, data: bytes) -> None:
        self.cells |= {(address + n) & self.address_lines: byte for n, byte in enumerate(data)}

    def read(self, address: int, size: int) -> bytes:
        return bytes(self.cells[(address + n) & self.address_lines] for n in range(size))


def test_segments_may_fill_a_memory_and_empty_ones_lie_anywhere() -> None:
    port = Port()
    load(port, [(0x4000, bytes(range(256))), (0, b""), (0x10FF, b"x")], iter(RAM))
    assert port.read(0x4000, 256) + port.read(0x10FF, 1) == bytes(range(256)) + b"x"


@pytest.mark.parametrize(
    ("address", "message"),
    [(0x0FFF, "0x00000fff-0x00001002 is outside"), (0x10FD, "outside"), (0, "outside"), (0x4003, "overlap")],
)
def test_a_misplaced_segment_is_refused_before_the_board_is_touched(address: int, message: str) -> None:
    port = Port()
    with pytest.raises(InputError, match=message):
        load(port, [(0x4000, b"good"), (address, b"evil")], RAM)
    assert (port.halted, port.cells) == (False, {})


def test_a_segment_overwritten_by_a_later_one_is_caught() -> None:
    """After https://github.com/pyocd/pyOCD/pull/1702"""
    with pytest.raises(BenchError, match=r"load: read back 0x58 at 0x00001002, expected 0x63 \(1 of"):
        load(Port(address_lines=~0x80), [(0x1000, b"abcd"), (0x1082, b"X")], RAM)
