"""Which port of a top module plays which role, and the C++ that ties the bench to them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from harness.boards.rtl import RtlSettings
from harness.errors import InputError
from harness.userfiles import unknown_name

_DATA_WIDTHS = (8, 16, 32, 64, 128, 256, 512, 1024)
_DECLARATION = re.compile(r"VL_(IN|OUT|INOUT)(?:8|16|64|W)?\(&(\w+),(\d+),(\d+)")
_DIRECTION = re.compile(r"^(?:i|o|in|out)_|_(?:i|o|in|out)$")
_CLOCK = re.compile(r"clk|clock")
_RESET = re.compile(r"rst(?!rb)|reset")
_ACTIVE_LOW = re.compile(r"(?:rst|reset)_?[nbl](?![a-z])|_(?:n|ni|b|l)$|(?:^|_)n_?(?:rst|reset)")
_OF_REGISTERS = re.compile(r"pclk|apb|reg|cfg")
_INTERRUPT = re.compile(r"irq|intr|interrupt|(?:^|_)int(?:_|$)")


class Port(NamedTuple):
    name: str
    is_input: bool
    bits: int


class _Bus(NamedTuple):
    """Roles as words. `?` marks an optional one."""

    title: str
    prefix_key: str
    anchor: str
    inputs: str
    outputs: str
    unused_inputs: str  # held at 0

    def roles(self) -> Iterator[tuple[str, bool, bool]]:
        """Each role, whether it is an input of the NPU, and whether it is required."""
        for words, is_input in ((self.inputs, True), (self.outputs, False)):
            yield from ((word.rstrip("?"), is_input, not word.endswith("?")) for word in words.split())


_BUSES = (
    _Bus(
        "APB4 slave",
        "apb_prefix",
        "penable",
        "psel penable pwrite paddr pwdata pstrb?",
        "prdata pready? pslverr?",
        "pprot pwakeup pauser pwuser",
    ),
    _Bus(
        "AXI4 master",
        "axi_prefix",
        "arvalid",
        "arready rvalid rdata rresp? rlast? rid? awready wready bvalid bresp? bid?",
        "arvalid araddr arlen? arsize? arburst? arid? rready? awvalid awaddr awlen? awsize? awburst? awid? "
        "wvalid wdata wstrb wlast? bready?",
        "ruser buser",
    ),
)
_OTHER_INPUTS = ("clock", "register_clock", "quiesce", "resource_reset")
ROLES = {
    **{role: is_input for bus in _BUSES for role, is_input, _ in bus.roles()},
    **dict.fromkeys(_OTHER_INPUTS, True),
    "irq": False,
}


def declared_ports(header: str) -> list[Port]:
    """From the model's header, as Verilator writes it."""
    return [
        Port(name, direction != "OUT", abs(int(high) - int(low)) + 1)
        for direction, name, high, low in _DECLARATION.findall(header)
    ]


class Wiring:
    """Raises InputError if the ports do not fit the bench."""

    def __init__(self, ports: Sequence[Port], rtl: RtlSettings) -> None:
        self._rtl, self._ports = rtl, {port.name: port for port in ports}
        self._free = dict(self._ports)
        self.roles: dict[str, Port] = {}
        for role, name in rtl.ports.items():
            if role.lower() not in ROLES:
                raise InputError(f"ports: {unknown_name('role', role, ROLES)}")
            self.roles[role.lower()] = self._take(name, ROLES[role.lower()], f"ports: {role}")
        self.resets = {
            self._take(name, True, "resets"): level == "high" for name, level in rtl.resets.items()
        }
        self.ties = {self._take(name, True, "tie"): value for name, value in rtl.tie.items()}
        for bus in _BUSES:
            self._find_bus(bus)
        self._find_clocks()
        self._find_resets()
        self._find_interrupt()
        self._check_widths()
        if loose := [port.name for port in self._free.values() if port.is_input]:
            raise InputError(
                f"nothing drives the inputs {', '.join(loose)} of {rtl.top}; "
                f"hold each at a value, as in `tie: {{{loose[0]}: 0}}`, or give it a role under `ports`"
            )

    def header(self, register_clock_divider: int) -> str:
        """The text of bind.h."""

        def signal(port: Port) -> str:
            return f"Signal(&top.{port.name}, sizeof top.{port.name}, {port.bits})"

        inputs = [port for port in self._ports.values() if port.is_input]
        lines = [
            *(f"{signal(port)}.set({self.ties.get(port, 0)}ULL);" for port in inputs),
            *(f"ports.{role} = {signal(port)};" for role, port in self.roles.items()),
            *(
                f"ports.resets.push_back({{{signal(p)}, {str(high).lower()}}});"
                for p, high in self.resets.items()
            ),
        ]
        return (
            f"constexpr unsigned REGISTER_CLOCK_DIVIDER = {register_clock_divider};\n"
            f"constexpr uint64_t APB_BASE = {self._rtl.apb_base};\n"
            "inline void bind(Vnpu& top, Ports& ports) {\n"
            + "".join(f"    {line}\n" for line in lines)
            + "}\n"
        )

    def _take(self, name: str, is_input: bool, key: str) -> Port:
        if name not in self._ports:
            raise InputError(f"{key}: {unknown_name('port', name, self._ports)}")
        if name not in self._free:
            raise InputError(f"{key}: the port {name} is given two roles")
        if self._free[name].is_input != is_input:
            raise InputError(
                f"{key}: {name} must be an {'input' if is_input else 'output'} of {self._rtl.top}"
            )
        return self._free.pop(name)

    def _find_bus(self, bus: _Bus) -> None:
        """Its ports are named like its anchor, with another role in the middle."""
        prefix = getattr(self._rtl, bus.prefix_key)
        anchors = [
            port
            for port in ([self.roles[bus.anchor]] if bus.anchor in self.roles else self._free.values())
            if bus.anchor in _plain(port.name) and port.is_input == ROLES[bus.anchor]
        ]
        if prefix is not None:
            anchors = [port for port in anchors if _plain(port.name).startswith(_plain(prefix) + bus.anchor)]
        if len(anchors) > 1:
            raise InputError(
                f"{self._rtl.top} has several {bus.title} ports ({_names(anchors)}); "
                f"choose one with `{bus.prefix_key}`"
            )
        if not anchors and bus.anchor not in self.roles:
            direction = "input" if ROLES[bus.anchor] else "output"
            raise InputError(
                f"{self._rtl.top} has no {bus.title} port: no {direction} is "
                f"named like {prefix or ''}{bus.anchor}. Its ports are {_names(self._ports.values())}. "
                "Name the signals under `ports`, or wrap the module"
            )
        before, _, after = _plain(anchors[0].name).partition(bus.anchor) if anchors else ("", "", "")
        by_name = {_plain(name): name for name in self._free}
        for role, is_input, required in bus.roles():
            if role not in self.roles and (name := by_name.get(before + role + after)):
                self.roles[role] = self._take(name, is_input, f"the {bus.title} port's {role}")
            if required and role not in self.roles:
                raise InputError(
                    f"the {bus.title} port of {self._rtl.top} has no {role}; "
                    f"if it has another name, give `ports: {{{role}: NAME}}`"
                )
        for role in bus.unused_inputs.split():
            self._free.pop(by_name.get(before + role + after, ""), None)

    def _single_bits(self, pattern: re.Pattern[str], is_input: bool = True) -> list[Port]:
        free = (port for port in self._free.values() if port.is_input == is_input and port.bits == 1)
        return [port for port in free if pattern.search(port.name.lower())]

    def _find_clocks(self) -> None:
        clocks = [port for port in self._single_bits(_CLOCK) if not _RESET.search(port.name.lower())]
        wanted = [role for role in ("clock", "register_clock") if role not in self.roles]
        slow = [port for port in clocks if _OF_REGISTERS.search(port.name.lower())]
        if len(clocks) == len(wanted) == 2 and len(slow) == 1:
            clocks = [*(port for port in clocks if port not in slow), *slow]
        elif "clock" not in wanted:
            clocks = slow[:1]
        elif len(clocks) != 1:
            raise InputError(
                f"cannot tell which input of {self._rtl.top} is its clock "
                f"({_names(clocks) or 'none is named so'}); "
                "give `ports: {clock: NAME}`, and `register_clock` if the APB port has its own"
            )
        for role, port in zip(wanted, clocks, strict=False):
            self.roles[role] = self._free.pop(port.name)

    def _find_resets(self) -> None:
        for port in self._single_bits(_RESET):
            name = _DIRECTION.sub("", port.name.lower())
            if "resource" not in name:
                self.resets[self._free.pop(port.name)] = not _ACTIVE_LOW.search(name)
        if not self.resets:
            raise InputError(f"{self._rtl.top} has no input named like a reset; give `resets: {{NAME: low}}`")

    def _find_interrupt(self) -> None:
        if "irq" in self.roles:
            return
        if len(found := self._single_bits(_INTERRUPT, is_input=False)) != 1:
            raise InputError(
                f"cannot tell which output of {self._rtl.top} is its interrupt "
                f"({_names(found) or 'none is named so'}); give `ports: {{irq: NAME}}`"
            )
        self.roles["irq"] = found[0]

    def _check_widths(self) -> None:
        data = self.roles["wdata"]
        if data.bits not in _DATA_WIDTHS:
            raise InputError(f"{data.name} has {data.bits} bits; AXI4 has a power of two from 8 to 1024")
        widths = {"pwdata": 32, "prdata": 32, "rdata": data.bits, "wstrb": data.bits // 8, "pstrb": 4}
        widths |= {role: 1 for role in ROLES if role.endswith(("valid", "ready", "last", "clock", "irq"))}
        for role, bits in widths.items():
            if role in self.roles and (port := self.roles[role]).bits != bits:
                raise InputError(f"{port.name} has {port.bits} bits, and must have {bits}")
        for role, least in (("araddr", 30), ("awaddr", 30), ("paddr", 8)):
            if not least <= (port := self.roles[role]).bits <= 64:
                raise InputError(f"{port.name} has {port.bits} bits, and must have {least} to 64")
        for port, value in self.ties.items():
            if value >> port.bits:
                raise InputError(f"tie: {value} does not fit the {port.bits} bits of {port.name}")


def _plain(name: str) -> str:
    """A name without its case, its underscores, a mark of its direction, or the `bits` that Chisel adds."""
    return _DIRECTION.sub("", name.lower()).replace("_bits_", "").replace("_", "")


def _names(ports: Iterable[Port]) -> str:
    return ", ".join(port.name for port in ports)
