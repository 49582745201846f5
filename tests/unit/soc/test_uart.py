import random

import pytest

from harness.sim.cpu.state import FIFO_BYTES
from testkit.data import measurements
from tests.unit.soc.rig import Rig

BAUD_INT, BAUD_FRAC, LINE_CTRL, CTRL, TXDATA, RXDATA, STATUS, LEVEL, FIFO_CTRL = range(
    0x1000_1000, 0x1000_1024, 4
)
ERRORS = 0x1000_1030
CLOCK_SELECT = 0x1000_B0B8
BYTE_SECONDS = 10 / 921_600


def opened(**settings: object) -> Rig:
    rig = Rig(**settings)
    rig[BAUD_INT], rig[BAUD_FRAC], rig[CTRL] = 26, 11, 3
    return rig


def received(rig: Rig) -> bytes:
    return bytes(rig[RXDATA] & 0xFF for _ in range(rig[LEVEL] >> 16))


def exchange(rig: Rig, text: bytes = b"hello") -> tuple[bytes, bytes]:
    rig.chip.put_on_wire(text)
    for byte in text:
        rig[TXDATA] = byte
    rig.wait(0.01)
    return received(rig), rig.chip.take_sent()


def test_a_byte_takes_ten_bit_times_out_and_eleven_in() -> None:
    rig = opened()
    rig.chip.put_on_wire(bytes(range(30)))
    for byte in range(30):
        rig[TXDATA] = byte
    rig.wait(19.5 * BYTE_SECONDS)
    assert (rig.chip.take_sent(), received(rig)) == (bytes(range(20)), bytes(range(18)))


def good_bytes(rig: Rig, row: dict, rng: random.Random) -> int:
    rig[CTRL] = 0
    rig[FIFO_CTRL] = 3
    rig[BAUD_INT], rig[BAUD_FRAC] = map(int, row["period"].split("/"))
    rig[CTRL] = 3
    rig.wait(rng.uniform(0, 1e-4))
    sent, came, state = rng.randbytes(row["sent"]), b"", rig.hart.state
    rig.chip.set_host_port(row["host_baud"], row["stop_bits"])
    rig.chip.put_on_wire(sent)
    for _ in range(len(sent) // 40 + 2):
        rig.wait(440 / row["host_baud"])
        came += bytes(state.rx_fifo[at % FIFO_BYTES] & 0xFF for at in range(state.rx_out, state.rx_in))
        state.rx_out = state.rx_in
    return next((at for at, byte in enumerate(sent) if came[at : at + 1] != bytes([byte])), len(sent))


@pytest.mark.parametrize("core_hz", [24_000_000, 72_000_000])
def test_the_receiver_loses_what_the_rtl_loses(core_hz: int) -> None:
    """The measurements give neither the bytes nor the divider's phase, on which the exact count depends."""
    rig, rng = Rig(core_hz=core_hz), random.Random(0)
    rows = [row for row in measurements("uart_receiver") if row["core_hz"] == core_hz]
    assert len(rows) >= 48
    for row in rows:
        assert (good_bytes(rig, row, rng) == row["sent"]) == (row["good"] == row["sent"]), row
        assert any(good_bytes(rig, row, rng) == row["good"] for _ in range(200)), row


def test_a_full_receive_fifo_drops_the_new_bytes() -> None:
    rig = opened()
    rig.chip.put_on_wire(bytes(range(100)))
    rig.wait(0.01)
    assert (rig[ERRORS], received(rig)) == (1, bytes(range(64)))
    assert rig.refuses(RXDATA)


def test_a_write_to_a_full_transmit_fifo_stalls() -> None:
    rig = opened()
    for byte in range(200):
        rig[TXDATA] = byte
    assert rig.chip.timeline.seconds == pytest.approx((200 - 65) * BYTE_SECONDS, rel=0.01)
    rig.wait(0.01)
    assert rig.chip.take_sent() == bytes(range(200))


def test_what_the_hardware_refuses() -> None:
    rig = Rig()
    assert rig.refuses(CTRL, 3), "no baud rate yet"
    rig[BAUD_INT], rig[CTRL] = 26, 3
    assert all(rig.refuses(register, 3) for register in (BAUD_INT, BAUD_FRAC, LINE_CTRL, FIFO_CTRL))
    assert rig.refuses(TXDATA, 0xFFFF_FF80), "a signed char"
    assert rig.refuses(STATUS, 0)


@pytest.mark.parametrize(
    ("baud", "clean"), [(885_000, True), (958_000, True), (840_000, False), (980_000, False)]
)
def test_a_rate_that_is_far_off_garbles_both_ways(baud: int, clean: bool) -> None:
    rig = opened()
    rig.chip.set_host_port(baud, 2)
    assert [text == b"hello" for text in exchange(rig)] == [clean, clean]


@pytest.mark.parametrize("cause", ["clock select", "defect"])
def test_the_rate_follows_the_clock(cause: str) -> None:
    rig = opened(defects=["uart-wrong-baud"] if cause == "defect" else [])
    rig[CLOCK_SELECT] = cause == "clock select"
    assert b"hello" not in exchange(rig)
    rig.chip.set_host_port(307_200 if cause == "defect" else 2_764_800, 2)
    assert exchange(rig) == (b"hello", b"hello")


def test_an_open_receive_line_still_transmits() -> None:
    assert exchange(opened(defects=["uart-rx-open"])) == (b"", b"hello")


def test_a_debug_reset_leaves_the_uart_and_the_reset_line_does_not() -> None:
    rig = opened()
    rig.hart.reset(halt=True)
    assert exchange(rig) == (b"hello", b"hello")
    rig.board.reset()
    rig.attach()
    assert exchange(rig) == (b"", b"")
