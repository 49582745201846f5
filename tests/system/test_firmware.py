"""A user's own firmware, and the `board` fixture's hold on the hardware."""

import re

import numpy as np
import pytest

from harness.errors import InputError
from harness.plugin.board import BoardUnderTest
from harness.results.records import Verdict
from harness.toolchain.gcc import find_gcc
from harness.workloads.firmware import running
from testkit.benches import session_on, virtual_target
from testkit.data import ROOT
from testkit.qemu import qemu_target

SDRAM, TEST_STATUS = 0x3800_0000, 0x1000_B084
# It does what the first byte that it is sent says.
PROGRAM = r"""
#define NAMED __attribute__((noipa, aligned(4)))
volatile uint32_t mailbox;
NAMED void bad_instruction(void) { __asm__ volatile("unimp"); }
NAMED void spin(void) { for (;;) {} }
NAMED void own_handler(void) { for (;;) {} }
int main(void)
{
    print("ready\r\n");
    switch (get_char()) {
    case 'o': __asm__ volatile(".insn i 0x73, 1, x0, %0, 0x305" ::"r"(own_handler));
    case 't': bad_instruction(); break;
    case 'h': spin(); break;
    case 'j': *(volatile uint32_t *)0x1000b0ac = 1; break; /* JTAG goes to the other core */
    case 'p': report(0); break;
    case 'f': print("done\r\n"); report(42); break;
    case 'e': __asm__ volatile("ebreak"); break;
    case 'm': mailbox = 0; print("waiting\r\n"); while (!mailbox) {} print("got it\r\n"); break;
    case 'u': print("a.c:1:first:PASS\n1 Tests 0 Failures 0 Ignored\n");
              print("b.c:2:second:FAIL: Expected 1 Was 2\n1 Tests 1 Failures 0 Ignored\n"); break;
    }
    return 0;
}
"""
ON_QEMU = r"""
#include <stdint.h>
#define UART ((volatile uint8_t *)0x10000000)
int main(void);
void print(const char *text) { while (*text) UART[0] = *text++; }
char get_char(void) { while (!(UART[5] & 1)) {} return UART[0]; }
void report(int code) {}
void _start(void) { main(); for (;;) {} }
"""


def build(folder, name, address, board='#include "mini.h"', arch=("-march=rv32imac", "-mabi=ilp32")):
    (folder / f"{name}.c").write_text(board + PROGRAM)
    flags = ["-O2", "-nostdlib", "-ffreestanding", "-mno-relax", "-mcmodel=medany", "-fno-jump-tables"]
    places = [f"-Wl,-Ttext={address:#x}", f"-I{ROOT}/examples/firmware", "-o", f"{name}.elf"]
    find_gcc().run([*arch, *flags, *places, *["-Wl,-Tbss=0x30000000"] * (not address), f"{name}.c"], folder)
    return folder / f"{name}.elf"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("firmware")


@pytest.fixture(scope="module")
def elf(folder):
    return build(folder, "ram", SDRAM)


@pytest.fixture(scope="module")
def session(folder):
    with session_on(folder) as session:
        yield session


@pytest.fixture(autouse=True)
def short_waits(monkeypatch, folder):
    monkeypatch.chdir(folder)
    monkeypatch.setattr(running, "FIRST_POLL_SECONDS", 0.1)
    monkeypatch.setattr(running, "LINGER_SECONDS", 0.2)


@pytest.fixture
def device(session):
    return BoardUnderTest(session, "test", strict=False)


def started(device, elf, key):
    firmware = device.run_firmware(elf)
    firmware.expect("^ready$")
    firmware.send(key)
    return firmware


def fails(pattern):
    return pytest.raises(pytest.fail.Exception, match=pattern)


def test_a_trap_is_named_long_before_the_timeout_and_the_runner_comes_back(device, elf):
    with fails(r"trap: illegal instruction at 0x380\w+ \(bad_instruction\+0x0\).*\(main\+"):
        started(device, elf, "t").expect("done", timeout=3600)
    assert device.read_register("ip_version") >> 16 == 1


@pytest.mark.parametrize(
    "key, said",
    [
        ("h", r"within 0.5 s; the core is at \w+ \(spin\+0x0\)"),
        ("j", "within 0.5 s; the core cannot be read"),
        ("o", r"\(own_handler\+0x0\).*last trap was illegal instruction at \w+ \(bad_instruction"),
    ],
)
def test_a_hang_is_named(device, elf, key, said):
    with fails(said):
        started(device, elf, key).expect("ready", timeout=0.5)  # which has been matched once


def test_test_status_is_the_verdict_of_this_firmware_and_no_earlier_one(device, elf):
    with started(device, elf, "p") as firmware:
        firmware.expect_verdict()
    assert [case.name for case in firmware.result.cases] == ["expect '^ready$'", "TEST_STATUS"]
    with fails("TEST_STATUS: failed, with code 42"), started(device, elf, "f") as firmware:
        firmware.expect("done")
    device.write_register(TEST_STATUS, 0x8000_0001)
    with fails("did not come"):
        started(device, elf, "h").expect_verdict(timeout=0.3)


def test_a_later_suite_fails_what_the_first_has_passed(device, elf):
    with fails("second: b.c:2: Expected 1 Was 2"), started(device, elf, "u") as firmware:
        firmware.expect("1 Tests 0 Failures")
    assert [(case.name, case.verdict) for case in firmware.result.cases if case.name.isalpha()] == [
        ("first", Verdict.PASS),
        ("second", Verdict.FAIL),
    ]


def test_a_trap_after_the_last_text_fails_unless_it_is_a_programs_end(device, elf):
    started(device, elf, "e").close()
    started(device, elf, "t")
    with fails("run without a trap"):
        device.reset()


def test_memory_is_reached_while_firmware_runs(device, elf):
    with started(device, elf, "m") as firmware:
        firmware.expect_exact("waiting\r\n")
        mailbox = firmware._running._program.image.address("mailbox")
        assert device.read_memory(mailbox, 4) == bytes(4)
        device.write_register(mailbox, 1)
        assert firmware.expect(r"got (\w+)")[1] == "it"
    with pytest.raises(InputError, match="no longer runs"):
        firmware.send("x")


def test_firmware_boots_from_flash_and_the_flash_is_put_back(device, folder):
    before = device.read_memory(0, 4096)
    firmware = started(device, build(folder, "flash", 0), "t")
    assert device.read_memory(0, 4096) != before
    with fails(r"trap: illegal instruction at 0x0000\w+ \(bad_instruction"):
        firmware.expect("done")
    assert device.read_memory(0, 4096) == before


def test_memory_registers_reset_and_power(device):
    data = np.arange(100, dtype=np.int16)
    device.write_memory(SDRAM + 1, data)
    device.write_register("JOB_COUNT", 7)
    assert device.read_register(0x1001_B000) == device.read_register("IP_ID")
    assert device.read_register("JOB_COUNT") == 7
    device.reset()
    assert device.read_register("JOB_COUNT") == 0
    assert device.read_memory(SDRAM + 1, 200) == data.tobytes()
    device.power_cycle()
    assert device.read_memory(SDRAM + 1, 200) != data.tobytes()
    assert device.target.get_driver("PowerProtocol").get()
    for refused, cause in (
        (lambda: device.write_register(0x3900_0000, 0), "runner"),
        (lambda: device.read_memory(0x2000_0000, 4), "not within one memory"),
        (lambda: device.read_register(SDRAM + 2), "multiple of 4"),
        (lambda: device.read_register("STATSU"), "STATUS"),
        (lambda: device.write_register("JOB_COUNT", -1), "32 bits"),
    ):
        with pytest.raises(InputError, match=cause):
            refused()


def test_a_file_that_cannot_run_is_refused(device, elf, folder):
    whole = elf.read_bytes()
    for content, cause in (
        (b":10010000", "not an ELF file"),
        (whole[:300], "damaged|cut short"),
        (whole[:18] + b"\x28\0" + whole[20:], "built for ARM"),
        (whole[:24] + bytes(4) + whole[28:], "entry point"),
        (build(folder, "far", 0x8000_0000).read_bytes(), "outside the board's memories"),
    ):
        (folder / "bad.elf").write_bytes(content)
        with pytest.raises(InputError, match=cause):
            device.run_firmware(folder / "bad.elf")


def test_through_openocd_without_a_reset_line_an_old_test_status_is_not_trusted(elf, tmp_path):
    wires = "PyOCDDriver", "VirtualResetDriver"
    with session_on(tmp_path, virtual_target(drivers={"RiscvOpenOCDDriver": {}}, without=wires)) as session:
        device = BoardUnderTest(session, "test", strict=False)
        device.write_register(TEST_STATUS, 0x8000_0001)
        session.board.strategy.power = None
        with fails(r"expect Unity's summary: trap: illegal instruction at \w+ \(bad_instruction"):
            started(device, elf, "t").expect_verdict()
    assert re.match("TEST_STATUS: earlier firmware", session.run.results[-1].not_checked[0])


def test_on_qemu_the_runner_loads_it_and_reports_its_trap(tmp_path):
    elf = build(tmp_path, "qemu", 0x8700_0000, ON_QEMU, ("-march=rv64imac", "-mabi=lp64"))
    with session_on(tmp_path, qemu_target(64)) as session:
        device = BoardUnderTest(session, "test", strict=False)
        with fails(r"trap: illegal instruction at 0x870\w+ \(bad_instruction\+0x0\)"):
            started(device, elf, "t").expect("done")
        with started(device, elf, "f") as firmware:
            firmware.expect("done")
