"""`hil probe-server`."""

import socket
from contextlib import suppress
from typing import Annotated

import typer

from harness.errors import as_input_error


def probe_server(
    probe: Annotated[str, typer.Option(help="The probe's USB serial number.")],
    port: Annotated[int, typer.Option(min=0, max=65535, help="The TCP port; 0 picks a free one.")],
    listen: Annotated[
        str, typer.Option(help="The address to listen on. Whoever can reach it controls the board.")
    ] = "127.0.0.1",
) -> None:
    """Serve a local CMSIS-DAP probe to other hosts, which name it as tcp:HOST:PORT."""
    from harness.debug.probe_server import serve
    from harness.debug.probes import open_link

    with as_input_error(f"cannot listen on {listen} port {port}"):
        listener = socket.create_server(
            (listen, port), family=socket.AF_INET6 if ":" in listen else socket.AF_INET
        )
    with listener, suppress(KeyboardInterrupt):
        open_link(probe).close()  # a wrong serial number shows now, not at the first run
        print(f"serving {probe} as tcp:{listen}:{listener.getsockname()[1]}", flush=True)
        serve(listener, probe)
