"""UART0 and the wire to it. Bytes move when someone looks, as if they had moved on time."""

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
BAUD_TOLERANCE_PERCENT = 3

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
def _frame_time(s: State) -> int:
    line = s.uart[LINE_CTRL]
    return _period(s) * (7 + (line & 3) + (line >> 2 & 1) + (1 if line >> 3 else 0))


@callee
def _configured(s: State) -> bool:
    return s.uart[BAUD_INT] >= 16 and s.uart[LINE_CTRL] >> 3 != 3


@callee
def _agrees_with_host(s: State) -> bool:
    close = 100 * abs(_period(s) - s.host_period) <= BAUD_TOLERANCE_PERCENT * s.host_period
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
        s.tx_due = start + _frame_time(s)


@callee
def advance_uart(s: State) -> None:
    """`rx_due` is when the first byte on the wire starts; `tx_due` is when the one being sent ends."""
    now = s.time << 8
    while s.wire_in != s.wire_out and s.rx_due + 10 * s.host_period <= now:
        byte = s.wire[s.wire_out % WIRE_BYTES]
        s.wire_out += 1
        s.rx_due += 10 * s.host_period
        s.changed = 1
        if not (s.rx_open or s.uart[CTRL] & LOOPBACK):
            _receive(s, byte if _agrees_with_host(s) else _garbled(byte, s.wire_out) | RXDATA_FRAME_ERROR)
    while s.tx_busy and s.tx_due <= now:
        s.changed = 1
        if s.uart[CTRL] & LOOPBACK:
            _receive(s, s.tx_shifting)
        elif s.sent_count < WIRE_BYTES:
            s.sent[s.sent_count] = (
                s.tx_shifting if _agrees_with_host(s) else _garbled(s.tx_shifting, s.tx_out)
            )
            s.sent_count += 1
        _shift_next(s, s.tx_due)


@callee
def uart_due(s: State) -> int:
    """The time at which the next byte has arrived or left."""
    due = (s.tx_due + 255) >> 8 if s.tx_busy else NEVER
    if s.wire_in != s.wire_out:
        due = min(due, (s.rx_due + 10 * s.host_period + 255) >> 8)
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
        s.uart[CTRL] = value & 15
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
