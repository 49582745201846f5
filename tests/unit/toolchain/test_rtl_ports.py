"""Telling the roles of a top module's ports from their names."""

import pytest

from harness.boards.rtl import RtlSettings
from harness.errors import InputError
from harness.toolchain.rtl_ports import Port, Wiring

APB = {"psel": 1, "penable": 1, "pwrite": 1, "paddr": 12, "pwdata": 32, "prdata": -32, "pready": -1}
READS = {"arvalid": -1, "arready": 1, "araddr": -32, "rvalid": 1, "rdata": 64}
WRITES = {"awvalid": -1, "awready": 1, "awaddr": -32, "wvalid": -1, "wready": 1, "wdata": -64, "wstrb": -8}
AXI = READS | WRITES | {"bvalid": 1}
PLAIN = {"clk": 1, "rst_n": 1, "irq": -1} | APB | AXI


def wired(ports, /, **settings):
    """Outputs have a negative width."""
    listed = [Port(name, bits > 0, abs(bits)) for name, bits in ports.items()]
    return Wiring(listed, RtlSettings(sources="rtl", top="npu", **settings))


def without(*names):
    return {name: bits for name, bits in PLAIN.items() if name not in names}


@pytest.mark.parametrize(
    "spell",
    [
        lambda role, bits: f"m_axi_{role}",
        lambda role, bits: f"M_AXI_{role.upper()}",
        lambda role, bits: f"dma_{role}_{'i' if bits > 0 else 'o'}",
        lambda role, bits: f"{'i' if bits > 0 else 'o'}_{role}_m0",
    ],
)
def test_a_bus_is_found_however_its_ports_are_spelled(spell):
    roles = wired(without(*AXI) | {spell(role, bits): bits for role, bits in AXI.items()}).roles
    assert {role: roles[role].name for role in AXI} == {role: spell(role, AXI[role]) for role in AXI}


@pytest.mark.parametrize(
    ("name", "high"),
    [
        *(
            (name, False)
            for name in ("rst_n", "rstn", "aresetn", "rst_ni", "rst_n_i", "nRESET", "hp_rst_n_i")
        ),
        *((name, True) for name in ("rst", "reset", "rst_i", "i_reset", "reset_in", "npu_rst")),
    ],
)
def test_a_resets_level_follows_its_name(name, high):
    assert list(wired(without("rst_n") | {name: 1}).resets.values()) == [high]


def test_the_registers_may_have_a_clock_of_their_own():
    roles = wired(without("clk") | {"pclk": 1, "aclk": 1}).roles
    assert (roles["clock"].name, roles["register_clock"].name) == ("aclk", "pclk")


def test_the_bench_file_settles_what_names_leave_open():
    second = {f"dbg_{role}": bits for role, bits in AXI.items()}
    ports = without("irq", "rst_n") | {"done": -1, "clear": 1} | second
    ties = {name: 0 for name, bits in AXI.items() if bits > 0}
    wiring = wired(ports, axi_prefix="DBG_", ports={"IRQ": "done"}, resets={"clear": "High"}, tie=ties)
    assert (wiring.roles["wdata"].name, wiring.roles["irq"].name) == ("dbg_wdata", "done")
    assert list(wiring.resets.values()) == [True]


@pytest.mark.parametrize(
    ("ports", "settings", "said"),
    [
        (PLAIN | {"scan_enable": 1}, {}, "nothing drives the inputs scan_enable"),
        (PLAIN | {"b_arvalid": -1}, {}, "several AXI4 master ports .* `axi_prefix`"),
        (PLAIN, {"apb_prefix": "s_"}, "no input is named like s_penable"),
        (without("wstrb"), {}, "has no wstrb"),
        (without("irq"), {}, "which output of npu is its interrupt"),
        (without("rst_n"), {}, "no input named like a reset"),
        (PLAIN | {"clk2": 1}, {}, r"is its clock \(clk, clk2\)"),
        (PLAIN | {"rdata": 32}, {}, "rdata has 32 bits, and must have 64"),
        (PLAIN | {"mode": 2}, {"tie": {"mode": 4}}, "4 does not fit the 2 bits"),
        (PLAIN, {"ports": {"clock": "irq"}}, "irq must be an input"),
        (PLAIN, {"ports": {"clok": "clk"}}, "clock"),
    ],
)
def test_ports_that_do_not_fit_are_refused_with_the_remedy(ports, settings, said):
    with pytest.raises(InputError, match=said):
        wired(ports, **settings)
