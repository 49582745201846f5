"""A virtual board process that boots a tiny monitor of its own, for the tests and the benchmark."""

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from struct import pack

import serial

from testkit.riscv import build

BANNER = b"monitor\n"
SOURCE = r"""
#include <stdint.h>
#define REG(address) (*(volatile uint32_t *)(address))
__asm__(".section .text.start, \"ax\"; li sp, 0x30008000; csrw mcountinhibit, x0; j serve; .text");

static uint32_t get(int bytes) {
    uint32_t value = 0;
    for (int i = 0; i < bytes; ++i) {
        while (REG(0x10001018) & 64) {}
        value |= (REG(0x10001014) & 255) << 8 * i;
    }
    return value;
}

static void put(uint32_t value, int bytes) {
    for (; bytes--; value >>= 8) {
        while (REG(0x10001018) & 32) {}
        REG(0x10001010) = value & 255;
    }
}

void serve(void) {
    REG(0x10001000) = 26, REG(0x10001004) = 11, REG(0x1000100c) = 3;
    for (const char *text = "monitor\n"; *text; ++text) put(*text, 1);
    for (;;) {
        uint32_t command = get(1), argument = get(4), result = 0;
        if (command == 'r') result = REG(argument);
        if (command == 'w') REG(argument) = get(4);
        if (command == 's') while (argument--) result += get(1);
        if (command == 'g') while (argument--) put(argument, 1);
        if (command == 'p') while (REG(0x10001018) & 64 && ++result < argument) {}
        put(result, 4);
    }
}
"""


class Monitor:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        assert process.stdin and process.stdout
        self.process, self._stdin, self._stdout = process, process.stdin, process.stdout
        self.ports = json.loads(process.stdout.readline())
        self.serial = serial.Serial(self.ports["serial"], 921_600, stopbits=2, timeout=20, write_timeout=20)

    def command(self, line: str) -> str:
        print(line, file=self._stdin, flush=True)
        return self._stdout.readline().strip()

    def boot(self) -> bytes:
        self.command("power off")
        self.command("power on")
        return self.serial.read_until(BANNER)

    def send(self, command: str, argument: int, data: bytes = b"") -> None:
        self.serial.write(pack("<cI", command.encode(), argument) + data)

    def result(self) -> int:
        reply = self.serial.read(4)
        assert len(reply) == 4
        return int.from_bytes(reply, "little")

    def ask(self, command: str, argument: int, data: bytes = b"") -> int:
        self.send(command, argument, data)
        return self.result()

    def cpu_seconds(self) -> float:
        return int(Path(f"/proc/{self.process.pid}/schedstat").read_text().split()[0]) / 1e9


def board_command(**settings: object) -> list[str]:
    return [sys.executable, "-m", "harness.virtual", "--config", json.dumps(settings, default=str)]


@contextmanager
def monitor(folder: Path, **settings: object) -> Iterator[Monitor]:
    image = folder / "monitor.bin"
    image.write_bytes(build(SOURCE, 0, "c"))
    command = board_command(flash_image=image, **settings)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            board = Monitor(process)
            with board.serial:
                yield board
        finally:
            process.terminate()
