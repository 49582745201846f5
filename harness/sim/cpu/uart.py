"""UART0 and the wire to it. Bytes move when someone looks, as if they had moved on time.

The receiver samples the wire as the chip's does: 16 ticks a bit from a free-running divider, and a vote
of three in the middle. It looks for the next start bit only when the whole stop bit is over, so it falls
behind a back-to-back stream with one stop bit.
"""

# ruff: noqa: SIM109  (numba compiles a loop for each `in`)

from harness.sim.cpu.execute import spend
from harness.sim.cpu.state import FIFO_BYTES, NEVER, WIRE_BYTES, State
from harness.sim.jit import callee

UART_BASE = 0x1000_1000

# Registers, by word.
BAUD_INT, BAUD_FRAC, LINE_CTRL, CTRL, TXDATA, RXDATA, STATUS, FIFO_LEVEL, FIFO_CTRL = range(9)
TX_WATERMARK, RX_WATERMARK, RX_TIMEOUT_BITS, ERROR_STATUS = range(9, 13)
INTR_STATE, INTR_ENABLE, INTR_STATUS, INTR_TEST, DMA_CTRL, FLOW_CTRL, RTS_WATERMARK = range(13, 20)
IP_VERSION, CAPABILITY = 0x3E, 0x3F

EIGHT_N_ONE, TWO_STOPS = 3, 4
TX_ON, RX_ON, LOOPBACK = 1, 2, 4
OVERRUN, FRAME_ERROR, CONFIG_ERROR, COMMAND_ERROR = 1, 4, 32, 64
RXDATA_FRAME_ERROR = 1 << 9
TICKS_PER_BIT, FIRST_VOTE = 16, 8  # a bit's ticks count from 1, and three in a row vote
TICK_STEP = 256 * TICKS_PER_BIT  # what the divider adds in a cycle
WIRE_SHIFT = 16  # times on the host's wire are in 1/65536 cycle
# The host samples the stop bit 9.5 bits after the edge, give or take a sixteenth.
HOST_TOLERANCE_PER_MILLE = 45

AFTER_RESET = {
    LINE_CTRL: EIGHT_N_ONE,
    TX_WATERMARK: 16,
    RX_WATERMARK: 32,
    RX_TIMEOUT_BITS: 32,
    RTS_WATERMARK: 48 << 16 | 32,
}


@callee
def _period(s: State) -> int:
    return s.uart[BAUD_INT] << 8 | s.uart[BAUD_FRAC]


@callee
def _frame_bits(s: State) -> int:
    line = s.uart[LINE_CTRL]
    return 7 + (line & 3) + (line >> 2 & 1) + (1 if line >> 3 else 0)


@callee
def _configured(s: State) -> bool:
    return s.uart[BAUD_INT] >= 16 and s.uart[LINE_CTRL] >> 3 != 3


@callee
def _host_can_read(s: State) -> bool:
    error = abs((_period(s) << WIRE_SHIFT - 8) - s.host_period)
    close = 1000 * error <= HOST_TOLERANCE_PER_MILLE * s.host_period
    return close and s.uart[LINE_CTRL] & ~TWO_STOPS == EIGHT_N_ONE


@callee
def _garbled(byte: int, count: int) -> int:
    return byte ^ (1 + (count * 167 + byte * 29) % 255)


@callee
def _receive(s: State, entry: int) -> None:
    if s.uart[CTRL] & RX_ON:
        if entry & RXDATA_FRAME_ERROR:
            s.uart[ERROR_STATUS] |= FRAME_ERROR
        if s.rx_in - s.rx_out == FIFO_BYTES:
            s.uart[ERROR_STATUS] |= OVERRUN
        else:
            s.rx_fifo[s.rx_in % FIFO_BYTES] = entry
            s.rx_in += 1


@callee
def _shift_next(s: State, start: int) -> None:
    s.tx_busy = s.tx_in != s.tx_out and s.uart[CTRL] & TX_ON != 0
    if s.tx_busy:
        s.tx_shifting = s.tx_fifo[s.tx_out % FIFO_BYTES]
        s.tx_out += 1
        s.tx_due = start + _period(s) * _frame_bits(s)


@callee
def _ticks_until(s: State, cycle: int) -> int:
    """The divider's ticks up to and in `cycle`."""
    return (cycle + 1 - s.divider_start) * TICK_STEP // _period(s)


@callee
def _tick_cycle(s: State, tick: int) -> int:
    return s.divider_start + (tick * _period(s) - 1) // TICK_STEP


@callee
def _wire_bit(s: State, cycle: int) -> int:
    """Which bit is on the wire in `cycle`, counted from the start bit of the first byte that waits."""
    return ((cycle << WIRE_SHIFT) - s.wire_start) // s.host_period


@callee
def _level(s: State, wire_bit: int) -> int:
    index, bit = s.wire_out + wire_bit // s.host_frame_bits, wire_bit % s.host_frame_bits
    if index >= s.wire_in or bit > 8:
        return 1
    return s.wire[index % WIRE_BYTES] << 1 >> bit & 1


@callee
def _vote(s: State, ticks_before: int, bit: int) -> int:
    first, highs = ticks_before + TICKS_PER_BIT * bit + FIRST_VOTE, 0
    for tick in range(first, first + 3):
        highs += _level(s, _wire_bit(s, _tick_cycle(s, tick)))
    return highs >> 1


@callee
def _in_step(s: State, ticks_before: int) -> bool:
    """Whether every vote falls into its own bit of the host's byte, which spares taking them."""
    first = ticks_before + FIRST_VOTE
    for bit in (0, 9):
        early = _tick_cycle(s, first + TICKS_PER_BIT * bit)
        late = _tick_cycle(s, first + TICKS_PER_BIT * bit + 2)
        if _wire_bit(s, early - 1) != bit or _wire_bit(s, late + 1) != bit:
            return False
    return s.uart[LINE_CTRL] == EIGHT_N_ONE


@callee
def _sample(s: State, ticks_before: int) -> int:
    """The entry for the FIFO. Parity is not checked."""
    if _in_step(s, ticks_before):
        return s.wire[s.wire_out % WIRE_BYTES]
    entry = 0 if _vote(s, ticks_before, _frame_bits(s) - 1) else RXDATA_FRAME_ERROR
    for bit in range(5 + (s.uart[LINE_CTRL] & 3)):
        entry |= _vote(s, ticks_before, 1 + bit) << bit
    return entry


@callee
def _drop_byte(s: State) -> None:
    s.wire_out += 1
    s.wire_start += s.host_frame_bits * s.host_period
    s.changed = 1


@callee
def _next_low(s: State) -> int:
    """The first cycle from `rx_idle_from` on in which the wire is low. Drops the bytes that are past."""
    while s.wire_in != s.wire_out:
        for bit in range(max(0, _wire_bit(s, s.rx_idle_from)), 9):
            if not _level(s, bit):
                return max(s.rx_idle_from, -(-(s.wire_start + bit * s.host_period) >> WIRE_SHIFT))
        _drop_byte(s)
    return NEVER


@callee
def _follow_wire(s: State) -> int:
    """Receive what is complete, and give the cycle in which more will be."""
    listening = s.uart[CTRL] & (RX_ON | LOOPBACK) == RX_ON and not s.rx_open
    while not listening and s.wire_in != s.wire_out:
        end = (s.wire_start + s.host_frame_bits * s.host_period >> WIRE_SHIFT) + 1
        if end > s.time:
            return end
        _drop_byte(s)
    low = _next_low(s)
    while low != NEVER:
        ticks_before = _ticks_until(s, low)
        false_start = _vote(s, ticks_before, 0)
        end = _tick_cycle(s, ticks_before + TICKS_PER_BIT * (1 if false_start else _frame_bits(s))) + 1
        if end > s.time:
            return end
        if not false_start:
            _receive(s, _sample(s, ticks_before))
        s.rx_idle_from, s.changed = end, 1
        low = _next_low(s)
    return NEVER


@callee
def advance_uart(s: State) -> None:
    """`tx_due` is when the byte being sent ends."""
    if s.wire_in != s.wire_out and s.rx_due <= s.time:
        s.rx_due = _follow_wire(s)
    now = s.time << 8
    while s.tx_busy and s.tx_due <= now:
        s.changed = 1
        if s.uart[CTRL] & LOOPBACK:
            _receive(s, s.tx_shifting)
        elif s.sent_count < WIRE_BYTES:
            s.sent[s.sent_count] = s.tx_shifting if _host_can_read(s) else _garbled(s.tx_shifting, s.tx_out)
            s.sent_count += 1
        _shift_next(s, s.tx_due)


@callee
def uart_due(s: State) -> int:
    """The time at which the next byte has arrived or left."""
    due = (s.tx_due + 255) >> 8 if s.tx_busy else NEVER
    if s.wire_in != s.wire_out:
        due = min(due, s.rx_due)
    return due


@callee
def _status(s: State) -> int:
    to_send, received = s.tx_in - s.tx_out, s.rx_in - s.rx_out
    arriving = s.wire_in != s.wire_out and s.uart[CTRL] & RX_ON != 0 and s.rx_open == 0
    if received == 0:
        s.empty_polls += 1
    return (
        s.uart[CTRL] & (TX_ON | RX_ON)
        | s.tx_busy << 2
        | arriving << 3
        | (to_send == 0) << 4
        | (to_send == FIFO_BYTES) << 5
        | (received == 0) << 6
        | (received == FIFO_BYTES) << 7
        | _configured(s) << 8
    )


@callee
def read_uart(s: State, register: int) -> int:
    """The register's value, or -1 for a bus error."""
    if register == STATUS:
        return _status(s)
    if register == RXDATA:
        if s.rx_in == s.rx_out:
            s.uart[ERROR_STATUS] |= COMMAND_ERROR
            return -1
        s.rx_out += 1
        s.changed = 1
        return s.rx_fifo[(s.rx_out - 1) % FIFO_BYTES]
    if register == FIFO_LEVEL:
        return s.tx_in - s.tx_out | (s.rx_in - s.rx_out) << 16
    if register == INTR_STATUS:
        return s.uart[INTR_STATE] & s.uart[INTR_ENABLE]
    if register == IP_VERSION:
        return 0x0003_0000
    if register == CAPABILITY:
        return 0x03FF_4040
    if register > RTS_WATERMARK or register == TXDATA or register == FIFO_CTRL or register == INTR_TEST:
        return -1
    return s.uart[register]


@callee
def _put(s: State, value: int) -> bool:
    full = s.tx_in - s.tx_out == FIFO_BYTES
    if value > 0xFF or (full and not s.uart[CTRL] & TX_ON):
        s.uart[ERROR_STATUS] |= COMMAND_ERROR
        return False
    if full:  # the bus stalls until there is room
        spend(s, ((s.tx_due + 255) >> 8) - s.time, 0)
        advance_uart(s)
    s.tx_fifo[s.tx_in % FIFO_BYTES] = value
    s.tx_in += 1
    return True


@callee
def _configure(s: State, register: int, value: int) -> bool:
    if s.uart[CTRL] & (TX_ON | RX_ON) or s.tx_busy:
        s.uart[ERROR_STATUS] |= CONFIG_ERROR
        return False
    if register == FIFO_CTRL:
        if value & 1:
            s.tx_out = s.tx_in
        if value & 2:
            s.rx_out = s.rx_in
    else:
        s.uart[register] = value & (0xFF_FFFF if register == BAUD_INT else 0xFF)
    return True


@callee
def write_uart(s: State, register: int, value: int) -> bool:
    if register <= LINE_CTRL or register == FIFO_CTRL or register == FLOW_CTRL:
        return _configure(s, register, value)
    if register == TXDATA:
        if not _put(s, value):
            return False
    elif register == CTRL:
        if value & (TX_ON | RX_ON) and not _configured(s):
            s.uart[ERROR_STATUS] |= CONFIG_ERROR
            return False
        if not s.uart[CTRL] & (TX_ON | RX_ON):
            s.divider_start = s.time
        if s.uart[CTRL] & (RX_ON | LOOPBACK) != RX_ON:
            s.rx_idle_from = s.time
        s.uart[CTRL], s.rx_due = value & 15, s.time
    elif register == ERROR_STATUS or register == INTR_STATE:
        s.uart[register] &= ~value
    elif register == INTR_TEST:
        s.uart[INTR_STATE] |= value & 0x7F
    elif TX_WATERMARK <= register <= RTS_WATERMARK and register != INTR_STATUS:
        s.uart[register] = value
    else:
        return False
    if not s.tx_busy:
        _shift_next(s, s.time << 8)
    return True
