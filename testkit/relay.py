"""A serial server, or any other relay, on loopback.

Run as a module, it stands in for a SimulatedBoard's command, with the virtual board behind its ports.
"""

import contextlib
import os
import select
import socket
import threading

import serial

from harness.bench.virtual_drivers import VirtualProcess
from harness.boards.virtual import VirtualSettings


class Relay(threading.Thread):
    """A TCP port in front of a socket or a terminal. It serves no more once a client has sent `last`."""

    def __init__(self, connect, last=None, port=0):
        super().__init__(daemon=True)
        self._connect, self._last = connect, last
        self.listener = socket.create_server(("127.0.0.1", port))
        self.port = self.listener.getsockname()[1]
        self.start()

    def run(self):
        with contextlib.suppress(OSError), self.listener:
            while True:
                with self.listener.accept()[0] as client, self._connect() as board:
                    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    if not self._serve(client.fileno(), board.fileno()):
                        return

    def _serve(self, client, board):
        with contextlib.suppress(ConnectionError):
            while data := os.read(source := select.select([client, board], [], [])[0][0], 2048):
                if source == client and self._last and self._last in data:
                    return False
                target = board if source == client else client
                while data:
                    select.select([], [target], [])
                    data = data[os.write(target, data) :]
        return True


def relays_to(board, baud, jtag_port=0, uart_port=0):
    """For a virtual board's JTAG and UART. Like upstream's model, the first ends at "quit"."""

    def bitbang():
        connection = socket.create_connection(("127.0.0.1", board.endpoints["bitbang_port"]))
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection

    def uart():
        return serial.Serial(board.endpoints["serial"], baud, stopbits=2)

    return Relay(bitbang, b"Q", jtag_port), Relay(uart, port=uart_port)


if __name__ == "__main__":
    ports = [int(os.environ[f"HIL_{name}_PORT"]) for name in ("JTAG", "UART")]
    virtual = VirtualProcess(VirtualSettings(powered=True))
    relays_to(virtual, 921_600, *ports)[0].join()
