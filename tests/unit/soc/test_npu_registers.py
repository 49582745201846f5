import pytest

from harness.npu.registers import IDENTITY, Control, Irq, Register, Status
from harness.npu.result import Counters, Fault, ResultCode
from harness.virtual.commands import answer
from harness.virtual.soc.memories import SDRAM, SRAM
from harness.virtual.soc.npu import NPU_BASE
from tests.unit.sim import rtl
from tests.unit.soc.rig import Rig

RESOURCE_OWNER, RESOURCE_REQUESTS = 0x2000_A220, 0x2000_A224
JOB, INPUT, OUTPUT, SIZE = SDRAM.address, SDRAM.address + 0x1000, SDRAM.address + 0x8000, 16 * 16 * 64
DATA = bytes(range(256)) * (SIZE // 256)
CLAMPED = bytes(byte if byte < 128 else 0 for byte in DATA)
IDLE_WITH_RESULT = Status.READY | Status.RESULT_VALID


class NpuRig(Rig):
    def get(self, register: int) -> int:
        return self[NPU_BASE + register]

    def put(self, register: int, value: int) -> bool:
        return not self.refuses(NPU_BASE + register, value)

    def prepare(self, source: int = INPUT, target: int = OUTPUT) -> None:
        """A ReLU over 16 x 16 x 64 bytes."""
        shape = 16 | 16 << 16
        fields = {0: 0x0100_0008, 2: source, 4: target, 6: shape, 7: 64 | 64 << 16, 8: shape, 9: 1024}
        fields |= {10: 1024, 12: 0x0101_0101, 14: 0x0801, 15: 1, 16: SIZE, 18: SIZE, 23: 0x7F00}
        self.memory.write(JOB, b"".join(fields.get(word, 0).to_bytes(4, "little") for word in range(32)))
        self.memory.write(INPUT, DATA)
        self.memory.write(OUTPUT, bytes(SIZE))
        self.put(Register.IRQ_STATE, Irq.ALL)
        for register, value in {Register.JOB_BASE: JOB, Register.JOB_COUNT: 1, Register.JOB_ID: 77}.items():
            self.put(register, value)

    def launch(self, source: int = INPUT, target: int = OUTPUT) -> None:
        self.prepare(source, target)
        assert self.put(Register.CONTROL, Control.START)

    def counters(self) -> Counters:
        self.put(Register.PERF_CONTROL, 1)
        self.wait(1e-5)
        return Counters(*(self.get(Register.COUNTERS + 8 * index) for index in range(10)))

    def whole_job(self) -> Counters:
        self.launch()
        self.wait(0.1)
        return self.counters()

    def ending(self) -> tuple[int, int, int]:
        self.wait(0.1)
        return self.get(Register.RESULT_CODE), self.get(Register.FAULT_CODE), self.get(Register.IRQ_STATE)

    @property
    def output(self) -> bytes:
        return self.memory.read(OUTPUT, SIZE)


@pytest.fixture
def rig() -> NpuRig:
    return NpuRig()


def test_reset_values_and_refused_accesses(rig: NpuRig) -> None:
    assert {register: rig.get(register) for register in IDENTITY} == IDENTITY
    assert (rig.get(Register.STATUS), rig.get(Register.TIMEOUT_CYCLES)) == (Status.READY, 72_000_000)
    assert all(
        rig.refuses(NPU_BASE + at)
        for at in (Register.CONTROL, Register.IRQ_TEST, Register.PERF_CONTROL, 0xD0)
    )
    refused = [
        (Register.CONTROL, Control.START),
        (Register.CONTROL, 6),
        (Register.IP_ID, 0),
        (Register.IRQ_ENABLE, 8),
        (Register.JOB_BASE, 32),
        (Register.JOB_COUNT, 0),
        (Register.JOB_COUNT, 65536),
        (Register.TIMEOUT_CYCLES, 0),
    ]
    assert [write for write in refused if rig.put(*write)] == []


def test_a_job_takes_its_active_cycles_and_shows_its_result_only_then(rig: NpuRig) -> None:
    seconds = rig.whole_job().active_cycles / 72e6
    rig.launch()
    rig.wait(0.99 * seconds)
    assert (rig.get(Register.STATUS), rig.output) == (Status.BUSY, bytes(SIZE))
    for write in (
        (Register.CONTROL, Control.START),
        (Register.CONTROL, Control.SOFT_RESET),
        (Register.JOB_ID, 1),
    ):
        assert not rig.put(*write)
    rig.wait(0.02 * seconds)
    assert (rig.get(Register.STATUS), rig.get(Register.RESULT_JOB_ID)) == (Status.RESULT_VALID, 77)
    assert rig.output == CLAMPED


def test_start_is_refused_until_every_interrupt_is_acknowledged(rig: NpuRig) -> None:
    rig.whole_job()
    assert not rig.put(Register.CONTROL, Control.START)
    rig.put(Register.IRQ_STATE, Irq.DONE)
    assert rig.get(Register.STATUS) == IDLE_WITH_RESULT
    rig.put(Register.IRQ_TEST, Irq.ABORTED)
    assert not rig.put(Register.CONTROL, Control.START)


def test_counters_change_only_by_a_snapshot_which_takes_time(rig: NpuRig) -> None:
    rig.launch()
    rig.wait(0.1)
    assert rig.get(Register.COUNTERS) == 0
    rig.put(Register.PERF_CONTROL, 1)
    assert rig.get(Register.PERF_STATUS) == 1
    rig.wait(1e-5)
    assert (rig.get(Register.PERF_STATUS), rig.get(Register.PERF_JOB_ID)) == (2, 77)
    assert rig.get(Register.COUNTERS + 8 * Counters._fields.index("dma_write_bytes")) == SIZE


@pytest.mark.parametrize(
    ("register", "value", "ending"),
    [
        (NPU_BASE + Register.CONTROL, Control.ABORT, (ResultCode.ABORTED, Fault.NONE, Irq.ABORTED)),
        (RESOURCE_REQUESTS, 1, (ResultCode.ABORTED, Fault.NONE, Irq.ABORTED)),
        (RESOURCE_REQUESTS, 2, (ResultCode.CANCELLED, Fault.RESET_CANCELLED, Irq.ERROR)),
    ],
)
def test_a_job_can_be_stopped(rig: NpuRig, register: int, value: int, ending: tuple[int, int, int]) -> None:
    rig.launch()
    rig[register] = value
    assert (rig.ending(), rig.output) == (ending, bytes(SIZE))
    rig[RESOURCE_REQUESTS] = 0
    rig.wait(1e-5)
    assert rig.whole_job().retired_descriptors == 1


def test_soft_reset_clears_the_registers_and_counts_a_generation(rig: NpuRig) -> None:
    rig.whole_job()
    rig.put(Register.CONTROL, Control.SOFT_RESET)
    assert rig.get(Register.STATUS) == Status.RECOVERING
    assert rig.ending() == (0, 0, 0)
    assert [rig.get(at) for at in (Register.STATUS, Register.JOB_BASE, Register.RECOVERY_GENERATION)] == [
        1,
        0,
        1,
    ]


def test_the_owner_can_be_locked(rig: NpuRig) -> None:
    rig[RESOURCE_OWNER] = 0x101
    assert rig.refuses(RESOURCE_OWNER, 0)
    assert rig.get(Register.OWNER_STATUS) == 0x101


def test_a_watchdog_shorter_than_the_memory_latency_fires() -> None:
    rig = NpuRig(read_latency=20)
    rig.put(Register.TIMEOUT_CYCLES, 10)
    rig.launch()
    assert rig.ending() == (ResultCode.ERROR, Fault.NO_PROGRESS, Irq.ERROR)


def test_only_the_reset_line_clears_a_hang(rig: NpuRig) -> None:
    rig.board.hang_npu()
    rig.launch()
    rig.put(Register.CONTROL, Control.ABORT)
    rig[RESOURCE_REQUESTS] = 2
    rig[RESOURCE_REQUESTS] = 0
    rig.hart.reset(halt=True)
    rig.wait(2)
    assert rig.get(Register.STATUS) & (Status.BUSY | IDLE_WITH_RESULT) == Status.BUSY
    rig.board.reset()
    rig.attach()
    rig.whole_job()
    assert rig.output == CLAMPED


@pytest.mark.parametrize(
    ("source", "target", "fault"),
    [(0x5000_0000, OUTPUT, Fault.NONE), (INPUT, 0x1000, Fault.AXI_WRITE), (NPU_BASE, OUTPUT, Fault.AXI_READ)],
)
def test_dma_reads_flash_but_neither_writes_it_nor_reaches_registers(
    rig: NpuRig, source: int, target: int, fault: Fault
) -> None:
    rig.launch(source, target)
    assert rig.ending()[1] == fault
    assert rig.memory.read(0x1000, 16) == b"\xff" * 16


def test_only_a_wait_loop_in_sdram_stalls_the_job(rig: NpuRig) -> None:
    undisturbed = rig.whole_job()
    loop = f"li t0, {NPU_BASE}; li t1, 1; sw t1, 16(t0); 1: lw t1, 12(t0); andi t1, t1, 32; beqz t1, 1b"
    rig.prepare()
    rig.run(loop, SRAM.address)
    assert rig.counters() == undisturbed
    rig.prepare()
    rig.run(loop, SDRAM.address + 0x10_0000)
    disturbed = rig.counters()
    assert disturbed.dma_stall_cycles > undisturbed.dma_stall_cycles
    assert disturbed.compute_cycles == undisturbed.compute_cycles


def test_jitter_is_seeded_and_adds_only_stalls() -> None:
    def runs(**settings: object) -> list[Counters]:
        rig = NpuRig(read_latency=20, write_latency=10, **settings)
        return [rig.whole_job() for _ in range(5)]

    quiet, noisy = runs()[0], runs(jitter=10)
    assert noisy == runs(jitter=10) != runs(jitter=10, seed=1)
    assert {run.compute_cycles for run in noisy} == {quiet.compute_cycles}
    assert all(0 <= run.active_cycles - quiet.active_cycles <= 0.1 * quiet.active_cycles for run in noisy)


def test_an_absent_npu_reads_as_zero() -> None:
    assert NpuRig(defects=["npu-absent"], bus_errors_trap=False).get(Register.IP_ID) == 0


@pytest.mark.parametrize("stop", [(NPU_BASE + Register.CONTROL, Control.ABORT), (RESOURCE_REQUESTS, 3)])
def test_stopping_a_job_hangs_the_measured_npu_until_the_reset_line(stop) -> None:
    rig = NpuRig(defects=["abort-hangs"])
    rig.launch()
    rig[stop[0]] = stop[1]
    rig.wait(0.1)
    rig[RESOURCE_REQUESTS] = 0
    rig.wait(0.1)
    assert rig.get(Register.STATUS) & (Status.READY | Status.BUSY | Status.DRAINING) == 6
    rig.board.reset()
    rig.attach()
    assert rig.whole_job().retired_descriptors == 1


def test_the_measured_npu_faults_once_after_power_on_and_has_no_timeout() -> None:
    rig = NpuRig(defects=["all-measured"])
    for code in (ResultCode.ERROR, ResultCode.DONE):
        rig.board.reset()
        rig.attach()
        assert rig.get(Register.TIMEOUT_CYCLES) == 0
        rig.put(Register.TIMEOUT_CYCLES, 1000)
        rig.launch()
        assert rig.ending()[0] == code
    assert answer(rig.board, "pause-npu") == "ok pause-npu"
    job = next(job for job in rtl.lines("surprises") if job["name"] == "pause_never_acknowledged")
    rig.prepare()
    for block in job["memory"]:
        rig.memory.write(block["address"], bytes.fromhex(block["hex"]))
    rig.put(Register.CONTROL, Control.START)
    assert rig.ending()[0] == ResultCode.DONE
    assert answer(rig.board, "pause-npu") == "error the NPU does not acknowledge the pause"
