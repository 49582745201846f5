"""Everything the compiled core keeps, in one block that Python and numba see under the same names."""

import ctypes
from collections.abc import Callable
from enum import IntEnum
from typing import TYPE_CHECKING, Annotated, Any, cast, get_args

import numpy as np
from numpy.typing import NDArray

from harness.boards.spec import MOST_MEMORIES

WORD = 0xFFFF_FFFF
NEVER = 1 << 62
NOWHERE = -1  # no address
DISCARD = 32  # where writes to x0 go

DECODED_SLOTS = 1 << 14
STEADY_SLOTS = 16
PIPELINE_FIELDS = 16
CACHE_LINES = 512
LINE_WORDS = 16
FIFO_BYTES = 64
WIRE_BYTES = 1 << 16

# An entry of the page table is the index of the page's first word, with these flags in its low bits.
PAGE_BYTES = 4096
PAGE_FLAGS = 1023
CONTENDED = 1  # SDRAM, which the core shares with the NPU
READABLE = 2
WRITABLE = 4
CACHED = 8

PROGRAM_BUFFER = 0xFFFF_F000

Words = NDArray[np.uint32]
Table = NDArray[np.int64]
# numba would make a float of an unsigned and a signed number together.
widen: Callable[[Any], int] = cast(Any, np.int64)


class Stop(IntEnum):
    """Why the compiled core came back."""

    LIMIT = 0
    BUDGET = 1
    ACCESS = 2  # to `address`, which Python has to answer in `reply`
    TRAP = 3  # with `stop_on_trap`, or in the program buffer


class BusReply(IntEnum):
    NONE = 0
    OK = 1
    ERROR = 2


class Cause(IntEnum):
    INSTRUCTION_ACCESS_FAULT = 1
    ILLEGAL_INSTRUCTION = 2
    BREAKPOINT = 3
    MISALIGNED_LOAD = 4
    LOAD_ACCESS_FAULT = 5
    MISALIGNED_STORE = 6
    STORE_ACCESS_FAULT = 7
    ENVIRONMENT_CALL = 11


class HaltCause(IntEnum):
    EBREAK = 1
    TRIGGER = 2
    REQUEST = 3
    STEP = 4
    RESET = 5


class _Fields:
    # Time is in core cycles since power-on, and runs on while the hart is halted.
    time: int
    limit: int
    budget: int  # cycles that one call may execute; those it skips are free
    jump_cycles: int
    register_cycles: int
    bus_errors_trap: int
    stop_on_trap: int
    sdram_lines: int  # the bits of a word that SDRAM can hold
    cycle_counter_stuck: int

    x: Annotated[list[int], 64]
    pc: int
    mstatus: int
    mie: int
    mtvec: int
    mscratch: int
    mepc: int
    mcause: int
    mcountinhibit: int
    mcycle: int
    minstret: int
    reservation: int
    waiting: int  # in wfi
    hung: int
    fences: int  # executed so far, except in the turns of a wait that are skipped

    halted: int
    injecting: int  # running the program buffer
    stepped: int
    dcsr: int
    dpc: int
    tselect: int
    tdata1: Annotated[list[int], 2]
    tdata2: Annotated[list[int], 2]

    # The instruction that the fast loop left to the slow one.
    instruction: int
    operation: int
    destination: int
    length: int
    cost: int
    cause: int
    address: int
    value: int
    storing: int
    reply: int

    # Hazard3's pipeline, which times the instructions in place of the table of costs.
    pipelined: int
    wait_regions: int
    wait_start: Annotated[list[int], MOST_MEMORIES]
    wait_end: Annotated[list[int], MOST_MEMORIES]
    wait_cycles: Annotated[list[int], MOST_MEMORIES]
    register_waits: int
    expected_pc: int  # of the next instruction in the queue
    bus_owner: int  # of the data phase
    bus_wait: int  # wait states left in it
    bus_promised: int  # to an address phase that waits
    fetch_address: int
    fetch_waiting: int
    fetch_after_branch: int  # the next word holds the second half of the predicted branch
    halfwords_arriving: int
    halfwords_buffered: int
    halfwords_queued: int  # two bits for each of two words
    predicted_pc: int
    predicted_end: int
    predicted_target: int
    unpredicted_word: int
    memory_stage: int
    loading_register: int

    # Finding spins.
    changed: int
    idle: int
    next_probe: int
    probe_steps: int
    probe_pc: int
    probe_time: int
    probe_retired: int
    probe_accesses: int
    probe_polls: int
    probe_x: Annotated[list[int], 32]
    probe_margin: Annotated[list[int], 32]
    probe_pipeline: Annotated[list[int], PIPELINE_FIELDS]
    retired: int
    sdram_accesses: int
    empty_polls: int

    # Registers that Python has answered and that keep their value until it says otherwise. -1 is an error.
    steady_address: Annotated[list[int], STEADY_SLOTS]
    steady_value: Annotated[list[int], STEADY_SLOTS]

    has_peripherals: int
    msip: int
    external_interrupt: int
    mtimecmp_low: int
    mtimecmp_high: int
    timer_due: int  # the time at which mtime reaches mtimecmp
    mtime_origin: int  # mtime's value at the time `mtime_since`
    mtime_since: int
    core_hz: int
    timer_hz: int

    # UART times are in 1/256 cycle, as its divider is. Queues count bytes in and bytes out.
    uart: Annotated[list[int], 20]
    host_period: int  # this and `wire_start` are finer: see WIRE_SHIFT
    host_frame_bits: int
    wire_start: int  # of the first byte on the wire
    divider_start: int  # this and the next two are in whole cycles
    rx_idle_from: int
    rx_due: int
    rx_open: int
    rx_in: int
    rx_out: int
    rx_fifo: Annotated[list[int], FIFO_BYTES]
    tx_due: int
    tx_busy: int
    tx_shifting: int
    tx_in: int
    tx_out: int
    tx_fifo: Annotated[list[int], FIFO_BYTES]
    wire_in: int
    wire_out: int
    wire: Annotated[list[int], WIRE_BYTES]
    sent_count: int
    sent: Annotated[list[int], WIRE_BYTES]

    line_tag: Annotated[list[int], CACHE_LINES]
    line_dirty: Annotated[list[int], CACHE_LINES]
    decoded: Annotated[list[int], 2 * DECODED_SLOTS]


if TYPE_CHECKING:

    class State(_Fields, ctypes.Structure): ...

else:

    class State(ctypes.Structure):
        _fields_ = tuple(
            (name, ctypes.c_int64 if kind is int else ctypes.c_int64 * get_args(kind)[1])
            for name, kind in _Fields.__annotations__.items()
        )
