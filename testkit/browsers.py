"""The system's own Chromium and Firefox. Neither may look up a host name."""

import json
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from playwright.sync_api import Browser, sync_playwright
from websockets.sync.client import ClientConnection, connect

_TIMEOUT_SECONDS = 120
_FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,
    "network.connectivity-service.enabled": False,
    "dom.ipc.processPrelaunch.enabled": False,
}


def _program(*names: str) -> str:
    found = next(filter(None, map(shutil.which, names)), None)
    assert found, f"{names[0]} is not on PATH; `./run test` installs it"
    return found


@contextmanager
def chromium() -> Iterator[Browser]:
    program = _program("chromium", "chromium-browser")
    arguments = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with (
        sync_playwright() as driver,
        driver.chromium.launch(executable_path=program, args=arguments) as browser,
    ):
        yield browser


class FirefoxPage:
    """A tab, over WebDriver BiDi. Playwright sends commands that Firefox ESR does not know."""

    def __init__(self, socket: ClientConnection) -> None:
        self._socket = socket
        self._send("session.new", capabilities={})
        self._context = self._send("browsingContext.getTree")["contexts"][0]["context"]

    def goto(self, url: str) -> None:
        self._send("browsingContext.navigate", context=self._context, url=url, wait="complete")

    def set_viewport_size(self, size: dict[str, int]) -> None:
        self._send("browsingContext.setViewport", context=self._context, viewport=size)

    def evaluate(self, function: str, argument: object = None) -> Any:
        expression = f"(async () => JSON.stringify(await ({function})({json.dumps(argument)})))()"
        target = {"context": self._context}
        outcome = self._send("script.evaluate", expression=expression, target=target, awaitPromise=True)
        assert outcome["type"] == "success", outcome
        return json.loads(outcome["result"]["value"])

    def _send(self, method: str, **parameters: object) -> Any:
        self._socket.send(json.dumps({"id": 1, "method": method, "params": parameters}))
        reply = json.loads(self._socket.recv(_TIMEOUT_SECONDS))  # no events were subscribed to
        assert reply["type"] == "success", reply
        return reply["result"]


@contextmanager
def firefox(profile: Path) -> Iterator[FirefoxPage]:
    lines = (f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in _FIREFOX_PREFERENCES.items())
    (profile / "user.js").write_text("".join(lines))
    options = ["--headless", "--no-remote", "--profile", str(profile), "--remote-debugging-port=0"]
    command = [_program("firefox-esr", "firefox"), *options, "about:blank"]
    with subprocess.Popen(command, env=os.environ | {"HOME": str(profile)}, process_group=0) as process:
        try:
            with connect(_bidi_address(profile), proxy=None, open_timeout=_TIMEOUT_SECONDS) as socket:
                yield FirefoxPage(socket)
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def _bidi_address(profile: Path) -> str:
    announced, deadline = profile / "WebDriverBiDiServer.json", time.monotonic() + _TIMEOUT_SECONDS
    while not (announced.exists() and announced.stat().st_size):
        assert time.monotonic() < deadline, "Firefox did not start"
        time.sleep(0.1)
    return f"ws://127.0.0.1:{json.loads(announced.read_text())['ws_port']}/session"
