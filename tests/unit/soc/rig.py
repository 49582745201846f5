"""A virtual board in this process, with its bus reached through the hart's program buffer."""

from harness.boards.virtual import VirtualSettings
from harness.virtual.board import BoardModel
from harness.virtual.soc.chip import Activity, Chip
from harness.virtual.soc.memories import SRAM
from testkit.riscv import build

S0, S1, A0 = 8, 9, 10
LW_S1, SW_S1 = 0x0004_2483, 0x0094_2023
DCSR, DPC = 0x7B0, 0x7B1
EBREAKM = 0x8000


class BusRefusedError(Exception):
    pass


class Rig:
    """Bus errors trap unless the test says otherwise, so that a refusal can be seen."""

    def __init__(self, **settings: object) -> None:
        self.board = BoardModel(VirtualSettings.model_validate({"bus_errors_trap": True, **settings}))
        self.memory = self.board.memories.space
        self.board.power_on()
        self.attach()

    def attach(self) -> None:
        assert self.board.chip
        self.chip: Chip = self.board.chip
        self.hart = self.chip.hart
        self.chip.set_host_port(921_600, 2)
        self.hart.reset(halt=True)

    def __getitem__(self, address: int) -> int:
        self.hart.write_register(S0, address)
        return self.execute(LW_S1)

    def __setitem__(self, address: int, value: int) -> None:
        self.hart.write_register(S0, address)
        self.hart.write_register(S1, value)
        self.execute(SW_S1)

    def refuses(self, address: int, value: int | None = None) -> bool:
        try:
            self[address] if value is None else self.__setitem__(address, value)
        except BusRefusedError:
            return True
        return False

    def execute(self, *words: int) -> int:
        if not self.hart.execute_program_buffer(words):
            raise BusRefusedError
        return self.hart.read_register(S1)

    def csr(self, number: int) -> int:
        return self.execute(number << 20 | 0x24F3)

    def set_csr(self, number: int, value: int) -> None:
        self.hart.write_register(S1, value)
        self.execute(number << 20 | 0x4_9073)

    def wait(self, seconds: float) -> None:
        until = self.chip.timeline.seconds + seconds
        while self.chip.run(until) == Activity.BEHIND:
            pass

    def start(self, source: str, address: int = SRAM.address) -> None:
        self.memory.write(address, build(source, address))
        self.set_csr(DCSR, EBREAKM)
        self.set_csr(DPC, address)
        self.hart.resume()

    def run(self, source: str, address: int = SRAM.address) -> int:
        """Run to an ebreak, and give a0."""
        self.start(f"{source}\nebreak", address)
        for _ in range(100):
            if self.chip.run() == Activity.IDLE:
                break
        assert self.hart.halted
        return self.hart.read_register(A0)
