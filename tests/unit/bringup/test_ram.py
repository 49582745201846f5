"""The RAM test, on memories with every single fault of a line."""

import pytest

from harness.boards.ports import load_spec
from harness.bringup.doctor.ram import check_ram
from harness.errors import BenchError
from harness.npu.descriptor import Span

SPEC = load_spec({})
SDRAM = SPEC.memories["sdram"].span


class Ram:
    def __init__(self, data=lambda word: word, address=lambda offset: offset):
        self._data, self._address = data, address
        self.words = {}

    def _cell(self, address):
        in_sdram = SDRAM.contains(Span(address, 4))
        return SDRAM.address + self._address(address - SDRAM.address) if in_sdram else address

    def write(self, address, data):
        self.words[self._cell(address)] = int.from_bytes(data, "little")

    def read(self, address, size):
        word = self.words[self._cell(address)]
        return (self._data(word) if address >= SDRAM.address else word).to_bytes(size, "little")


def complaint(ram):
    with pytest.raises(BenchError) as caught:
        check_ram(ram, SPEC)
    return caught.value.message


def test_sound_ram_passes_with_every_line_tested():
    assert check_ram(Ram(), SPEC) == (
        "sram: all data lines and 13 address lines; sdram: all data lines and 24 address lines"
    )


def test_each_stuck_data_line_is_named():
    for line in range(32):
        assert f"data line {line} stuck low:" in complaint(Ram(lambda word, n=line: word & ~(1 << n)))
        assert f"data line {line} stuck high:" in complaint(Ram(lambda word, n=line: word | 1 << n))
    assert "data line 3 stuck high (bits 3, 11, 19, 27" in complaint(Ram(lambda word: word | 0x08080808))


def test_bridged_data_lines_and_a_dead_memory():
    assert "data lines 4, 5 bridged" in complaint(Ram(lambda word: word | 0x30 * bool(word & 0x30)))
    assert "sdram stores nothing" in complaint(Ram(lambda word: 0))


def test_each_stuck_address_line_is_named_and_the_runner_survives():
    for line in range(2, 26):
        for fault in (lambda at, n=line: at & ~(1 << n), lambda at, n=line: at | 1 << n):
            ram = Ram(address=fault)
            assert f"sdram: address line {line} stuck" in complaint(ram)
            assert not any(SPEC.layout.runner.span.overlaps(Span(at, 4)) for at in ram.words)


def test_bridged_address_lines_and_a_smaller_part():
    for joined in (lambda at: at | 0x300 * bool(at & 0x300), lambda at: at & ~(0x300 * bool(~at & 0x300))):
        assert "address lines 8, 9 " in complaint(Ram(address=joined))
    assert "only 0x1000000 bytes" in complaint(Ram(address=lambda at: at % 0x100_0000))
