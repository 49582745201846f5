"""A serial line and a probe cable that a test can damage."""

import contextlib
import os
import select
import socket
import termios
import threading
import time
import tty
from collections import deque

TO_BOARD, TO_HOST = "to board", "to host"
TICK_SECONDS = 0.002


class _Worker:
    def _start(self):
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def _stop(self):
        self._stopping.set()
        self._thread.join(10)


class SerialProxy(_Worker):
    """Passes bytes between the board's pty and one of its own, which `link` names. Settings follow."""

    def __init__(self, board_port, link):
        self.link = link
        self.counts = {TO_BOARD: 0, TO_HOST: 0}
        self.filters = {}  # direction -> function of bytes, for a lasting fault
        self._trigger = None
        self._queues = {TO_BOARD: deque(), TO_HOST: deque()}
        self._stalled_until = self._gone_until = 0
        self._board = os.open(board_port, os.O_RDWR | os.O_NOCTTY | os.O_NONBLOCK)
        tty.setraw(self._board)
        self._plug_in()
        self._start()

    def at(self, direction, offset, action):
        """Once, `offset` bytes from now: `action` takes the bytes from there on and returns what to pass."""
        self._trigger = direction, self.counts[direction] + offset, action

    def disarm(self):
        self._trigger = None
        self.filters.clear()

    def stall(self, seconds):
        self._stalled_until = time.monotonic() + seconds

    def vanish(self, seconds):
        self._gone_until = time.monotonic() + seconds

    def inject(self, direction, data):
        self._queues[direction].append(data)

    def close(self):
        self._stop()
        self._unplug()
        os.close(self._board)

    def _plug_in(self):
        self._master, self._slave = os.openpty()
        termios.tcsetattr(self._slave, termios.TCSANOW, termios.tcgetattr(self._board))
        os.set_blocking(self._master, False)
        self.link.symlink_to(os.ttyname(self._slave))

    def _unplug(self):
        self.link.unlink()
        os.close(self._master)
        os.close(self._slave)

    def _serve(self):
        while not self._stopping.is_set():
            if time.monotonic() < self._gone_until:
                self._unplug()
                time.sleep(max(0, self._gone_until - time.monotonic()))
                for queue in self._queues.values():
                    queue.clear()
                self._plug_in()
            waiting = any(self._queues.values())
            readable, _, _ = select.select(
                [self._master, self._board], [], [], TICK_SECONDS if waiting else 0.02
            )
            if self._master in readable:
                termios.tcsetattr(self._board, termios.TCSANOW, termios.tcgetattr(self._slave))
            for source in readable:
                with contextlib.suppress(BlockingIOError):
                    self._take(TO_BOARD if source == self._master else TO_HOST, os.read(source, 1 << 16))
            if time.monotonic() >= self._stalled_until:
                self._deliver(TO_BOARD, self._board)
                self._deliver(TO_HOST, self._master)

    def _take(self, direction, data):
        start = self.counts[direction]
        self.counts[direction] += len(data)
        trigger = self._trigger
        if trigger and trigger[0] == direction and trigger[1] < self.counts[direction]:
            self._trigger = None
            cut = max(0, trigger[1] - start)
            data = data[:cut] + trigger[2](data[cut:])
        self._queues[direction].append(self.filters.get(direction, bytes)(data))

    def _deliver(self, direction, sink):
        queue = self._queues[direction]
        with contextlib.suppress(BlockingIOError):
            while queue:
                written = os.write(sink, queue[0]) if queue[0] else 0
                if rest := queue.popleft()[written:]:
                    queue.appendleft(rest)


class ProbeProxy(_Worker):
    """Passes a probe's TCP packets on, one connection at a time."""

    def __init__(self, board_port):
        self._board_port = board_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.settimeout(0.05)
        self.port = self._listener.getsockname()[1]
        self.count = 0
        self._trigger = None
        self._start()

    def at(self, offset, action):
        """Once, `offset` bytes from now. If `action` returns true, the connection is cut."""
        self._trigger = self.count + offset, action

    def disarm(self):
        self._trigger = None

    def close(self):
        self._stop()
        self._listener.close()

    def _serve(self):
        while not self._stopping.is_set():
            with contextlib.suppress(OSError):
                host, _ = self._listener.accept()
                with host, socket.create_connection(("127.0.0.1", self._board_port), 10) as board:
                    self._relay({host: board, board: host}, host)

    def _relay(self, peers, host):
        for end in peers:
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while not self._stopping.is_set():
            for source in select.select(list(peers), [], [], 0.05)[0]:
                if not (data := source.recv(1 << 16)):
                    return
                self.count += len(data) if source is host else 0
                trigger = self._trigger
                if trigger and self.count > trigger[0]:
                    self._trigger = None
                    if trigger[1]():
                        return
                peers[source].sendall(data)
