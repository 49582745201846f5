"""A simulation of an NPU's RTL in the place of the register block.

The simulation runs behind the core, and catches up before each access. So a write lands in its very cycle,
and a loop that polls sees a change a little late.
"""

from harness.npu.registers import Register, Status
from harness.sim.cpu.state import State
from harness.virtual.rtl_link import ALL_LANES, RtlLink
from harness.virtual.soc.timeline import Timeline

ACTIVE = Status.BUSY | Status.DRAINING | Status.RECOVERING
SETTLING_CYCLES = 512  # an idle NPU is given no more of the time between two accesses
LONGEST_CATCH_UP = 1 << 22
# A poll is answered anew after this many cycles, or this share of the time since the last write.
SHORTEST_LOOK, LOOK_SHARE = 32, 1 / 32
INTERRUPT_DELAY_CYCLES = 64


class RtlPeripheral:
    def __init__(self, state: State, timeline: Timeline, link: RtlLink, hertz: int) -> None:
        self._state, self._timeline, self._link, self._hertz = state, timeline, link, hertz
        self.reset()

    def reset(self) -> None:
        """Also after the simulation has been driven past this peripheral."""
        self._timeline.cancel(self._look_again)
        self._written_at = self._now
        self._origin = self._now - self._link.cycle
        self._state.external_interrupt = self._link.irq

    def read(self, offset: int) -> int | None:
        self._catch_up()
        (value,) = self._link.read(offset)
        if offset == Register.IRQ_STATE:
            self._check_interrupt_line()
        self._look_soon()
        return value

    def write(self, offset: int, value: int, lanes: int = ALL_LANES) -> bool:
        self._catch_up()
        accepted = self._link.write(offset, value, lanes)
        self.reset()
        self._look_soon()
        return accepted

    def set_resource(self, owner: int, requests: int) -> None:
        self._catch_up()
        self._link.request(requests)
        self.reset()
        self._look_soon()

    def starve(self, cycles: int) -> None:
        self._catch_up()
        self._link.starve(cycles)

    @property
    def _now(self) -> int:
        return round(self._timeline.seconds * self._hertz)

    def _catch_up(self) -> None:
        link, behind = self._link, self._now - self._origin - self._link.cycle
        if behind > 0:
            link.tick(min(behind, SETTLING_CYCLES))
        if behind > SETTLING_CYCLES:
            link.wait(Register.STATUS, ACTIVE, 0, min(behind - SETTLING_CYCLES, LONGEST_CATCH_UP))
            self._origin = self._now - link.cycle

    def _look_soon(self) -> None:
        """Any event makes the core forget the values that it has read."""
        self._state.external_interrupt = self._link.irq
        cycles = max(SHORTEST_LOOK, LOOK_SHARE * (self._now - self._written_at))
        self._timeline.after(cycles / self._hertz, self._look_again)

    def _look_again(self) -> None:
        """A core that waits for the interrupt makes no access, so the simulation must go on without one."""
        link = self._link
        if link.interrupts_enabled or link.irq:
            self._catch_up()
            (status,) = link.read(Register.STATUS)
            settling = self._now - self._written_at < SETTLING_CYCLES
            if settling or ((status or 0) & ACTIVE and not link.stalled):
                self._look_soon()
            else:
                link.tick(INTERRUPT_DELAY_CYCLES)
                self._state.external_interrupt = link.irq

    def _check_interrupt_line(self) -> None:
        link = self._link
        for _ in range(3):  # the line may follow late, and the state may be changing
            state, enabled = (value or 0 for value in link.read(Register.IRQ_STATE, Register.IRQ_ENABLE))
            if link.irq == bool(state & enabled):
                return
            link.tick(INTERRUPT_DELAY_CYCLES)
        level = "high" if link.irq else "low"
        link.monitor.note(
            link.cycle, f"IRQ: the line is {level}, with IRQ_STATE {state:#x} and IRQ_ENABLE {enabled:#x}"
        )
