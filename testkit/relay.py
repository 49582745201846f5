"""A serial server, or any other relay, on loopback."""

import contextlib
import os
import select
import socket
import threading


class Relay(threading.Thread):
    """A TCP port in front of a socket or a terminal. It serves no more once a client has sent `last`."""

    def __init__(self, connect, last=None):
        super().__init__(daemon=True)
        self._connect, self._last = connect, last
        self.listener = socket.create_server(("127.0.0.1", 0))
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
