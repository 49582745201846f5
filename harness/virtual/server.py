"""A port on loopback, served from the virtual board's one loop."""

import selectors
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial

Feed = Callable[[bytes], bytes]  # from what one client has sent to what it is answered


class Server:
    """Clients past `most` are turned away. One that takes no answer within `send_seconds` is dropped."""

    def __init__(
        self,
        selector: selectors.BaseSelector,
        port: int,
        start: Callable[[], Feed],
        *,
        most: int,
        send_seconds: float,
    ) -> None:
        self._selector, self._start, self._most, self._send_seconds = selector, start, most, send_seconds
        self._clients: dict[socket.socket, Feed] = {}
        self._listener = socket.create_server(("127.0.0.1", port))
        self._listener.setblocking(False)
        self.port: int = self._listener.getsockname()[1]
        selector.register(self._listener, selectors.EVENT_READ, self._accept)

    def close(self) -> None:
        for connection in (*self._clients, self._listener):
            self._drop(connection)

    def _accept(self) -> None:
        try:
            client, _ = self._listener.accept()
        except OSError:
            return
        # An earlier client may have left without our having seen it yet.
        while len(self._clients) == self._most and any(map(self._serve, list(self._clients))):
            pass
        if len(self._clients) == self._most:
            client.close()
            return
        client.setblocking(False)
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._clients[client] = self._start()
        self._selector.register(client, selectors.EVENT_READ, partial(self._serve, client))

    def _serve(self, client: socket.socket) -> bool:
        """Answer what has arrived; false if there was nothing."""
        if client not in self._clients:
            return False
        with suppress(OSError):
            try:
                data = client.recv(1 << 16)
            except BlockingIOError:
                return False
            if data:
                if hasattr(socket, "TCP_QUICKACK"):  # Linux forgets it after every read
                    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
                if reply := self._clients[client](data):
                    client.settimeout(self._send_seconds)
                    client.sendall(reply)
                    client.setblocking(False)
                return True
        self._drop(client)
        return False

    def _drop(self, connection: socket.socket) -> None:
        self._clients.pop(connection, None)
        self._selector.unregister(connection)
        connection.close()
