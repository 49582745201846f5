"""The NPU's register block."""

from enum import IntEnum, IntFlag


class Register(IntEnum):
    IP_ID = 0x000
    IP_VERSION = 0x004
    CAPABILITY = 0x008
    STATUS = 0x00C
    CONTROL = 0x010
    IRQ_STATE = 0x014
    IRQ_ENABLE = 0x018
    IRQ_TEST = 0x01C
    JOB_BASE = 0x020
    JOB_COUNT = 0x024
    JOB_ID = 0x028
    TIMEOUT_CYCLES = 0x02C
    RESULT_JOB_ID = 0x030
    RESULT_CODE = 0x034
    COMPLETED_DESCRIPTORS = 0x038
    FAULT_DESCRIPTOR = 0x03C
    FAULT_CODE = 0x040
    FAULT_ADDRESS = 0x044
    FAULT_INFO = 0x048
    NUMERIC_PROFILE = 0x04C
    LOCAL_BYTES = 0x050
    MAC_CONFIG = 0x054
    MAX_K_SLICE = 0x058
    MAX_DIMENSION = 0x05C
    OP_CAPABILITY = 0x060
    OWNER_STATUS = 0x064
    RECOVERY_GENERATION = 0x068
    PERF_CONTROL = 0x06C
    PERF_STATUS = 0x070
    PERF_JOB_ID = 0x074
    PERF_GENERATION = 0x078
    DESCRIPTOR_BYTES = 0x07C
    COUNTERS = 0x080


class Status(IntFlag):
    READY = 1
    BUSY = 2
    DRAINING = 4
    CLOCK_PAUSED = 8
    RECOVERING = 16
    RESULT_VALID = 32


class Control(IntFlag):
    START = 1
    ABORT = 2
    SOFT_RESET = 4


class Irq(IntFlag):
    DONE = 1
    ERROR = 2
    ABORTED = 4
    ALL = 7


class PerfStatus(IntFlag):
    SNAP_BUSY = 1
    SNAP_VALID = 2


ACTIVE = Status.BUSY | Status.DRAINING | Status.RECOVERING
QUIESCE_AND_RESET = 3  # for the resource controller's register
TIMEOUT_AFTER_RESET = 72_000_000

# The read-only registers of an ABI 1.0 NPU.
IDENTITY = {
    Register.IP_ID: 0x4E50_5531,
    Register.IP_VERSION: 0x0001_0000,
    Register.CAPABILITY: 0x7F,
    Register.NUMERIC_PROFILE: 1,
    Register.LOCAL_BYTES: 65536,
    Register.MAC_CONFIG: 64 | 8 << 16,
    Register.MAX_K_SLICE: 1024,
    Register.MAX_DIMENSION: 4096,
    Register.OP_CAPABILITY: 0x1FE,
    Register.DESCRIPTOR_BYTES: 128,
}
