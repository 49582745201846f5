"""Loading and verifying an image of VWW's size over JTAG, beside OpenOCD on the same virtual board.

Times are wall times from a halted core to a verified image, so they include the board's share and
leave out both tools' start-up. OpenOCD can only use the board's remote_bitbang port, which sends a byte for
each clock edge, while we use its CMSIS-DAP port. So the ratio compares transports as well as clients,
and has no target.
"""

import random
import re
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

from benchmarks.row import Row
from harness.bench.virtual_drivers import VirtualProcess
from harness.boards.virtual import VirtualSettings
from harness.debug.cmsis_dap import open_probe
from harness.debug.loader import load
from harness.debug.openocd_process import quote
from harness.npu.descriptor import Span

SDRAM = Span(0x3800_0000, 64 << 20)
SRAM = 0x3000_0000
IMAGE_KIB = 270
UNBATCHED_TRIPS_PER_KIB = 2 * 256 * 4  # written and read, at four runs of TMS for each word


def _image(seed: int) -> bytes:
    return random.Random(seed).randbytes(IMAGE_KIB << 10)


def _ours(board: VirtualProcess) -> tuple[float, float]:
    """Seconds, and round trips per KiB."""
    image = _image(0)
    with closing(open_probe(f"tcp:127.0.0.1:{board.endpoints['dap_port']}")) as port:
        port.halt()
        started, trips = time.perf_counter(), port.round_trips
        load(port, [(SDRAM.address, image)], [SDRAM])
        return time.perf_counter() - started, (port.round_trips - trips) / IMAGE_KIB


def _openocd(board: VirtualProcess) -> tuple[float, float]:
    """Seconds with a read-back, as with retroSoC's own configuration, and with a CRC run on the core."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "image.bin")
        path.write_bytes(_image(1))
        image = f"{quote(path)} {SDRAM.address:#x} bin"
        script = f"""
            gdb_port disabled; telnet_port disabled; tcl_port disabled
            adapter driver remote_bitbang; remote_bitbang host 127.0.0.1
            remote_bitbang port {board.endpoints["bitbang_port"]}
            jtag newtap soc cpu -irlen 5; target create soc.cpu riscv -chain-position soc.cpu
            proc timed {{command}} {{set start [ms]; eval $command; echo "took [expr {{[ms] - $start}}] ms"}}
            init; halt
            timed {{load_image {image}}}
            timed {{verify_image {image}}}
            soc.cpu configure -work-area-phys {SRAM:#x} -work-area-size 4096
            timed {{verify_image {image}}}
            shutdown
        """
        log = subprocess.run(
            ["openocd", "-c", script], capture_output=True, text=True, check=True, timeout=600
        )
    loading, reading, summing = (int(ms) / 1000 for ms in re.findall(r"took (\d+) ms", log.stderr))
    return loading + reading, loading + summing


def measure() -> list[Row]:
    with closing(VirtualProcess(VirtualSettings(powered=True))) as board:
        seconds, trips = _ours(board)
        read_back, on_core = _openocd(board)
    with closing(VirtualProcess(VirtualSettings(powered=True, dap_packet_bytes=64))) as board:
        _, small_trips = _ours(board)
    what = f"Loading and verifying {IMAGE_KIB} KiB over CMSIS-DAP"
    timings = [
        Row(
            what,
            f"{seconds:.2f} s",
            f"OpenOCD over remote_bitbang, {how}: {peer:.1f} s",
            f"{peer / seconds:.1f} times faster",
        )
        for how, peer in (("reading back", read_back), ("with a CRC on the core", on_core))
    ]
    return timings + [
        Row(
            f"USB round trips per KiB loaded and verified, {size}-byte packets",
            f"{count:.1f}",
            f"pyOCD's public call: {UNBATCHED_TRIPS_PER_KIB} (computed)",
            f"{UNBATCHED_TRIPS_PER_KIB / count:.0f} times fewer",
        )
        for size, count in ((512, trips), (64, small_trips))
    ]
