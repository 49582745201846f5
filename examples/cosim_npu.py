"""A co-simulated NPU for the virtual board, in the protocol of docs/how-to/cosim.md.

    hil fuzz --npu-command "python examples/cosim_npu.py --defect stale-pool-sums"

The golden simulator stands where a Verilator test bench would clock its RTL.
"""

import argparse
import json
import sys
from dataclasses import asdict

from harness.npu.result import Latency
from harness.sim.known_defects import KNOWN_DEFECTS, known_defects
from harness.sim.memory import SparseMemory
from harness.sim.npu import Npu


def serve(npu: Npu) -> None:
    memory = SparseMemory()
    for line in sys.stdin:
        match line.split():
            case ["load", address, data]:
                memory.write(int(address, 0), bytes.fromhex(data))
            case ["dump", address, length]:
                print(memory.read(int(address, 0), int(length, 0)).hex(), flush=True)
            case ["run", base, count, max_cycles]:
                result = npu.run(memory, int(base, 0), int(count, 0))
                hung = result.hung or result.counters.active_cycles > int(max_cycles, 0)
                answer = asdict(result) | {"counters": result.counters._asdict(), "hung": hung}
                print(json.dumps(answer), flush=True)
            case ["reset"]:
                npu.reset()
            case _:
                sys.exit(f"unknown command: {line[:40]!r}")


def main() -> None:
    parser = argparse.ArgumentParser(description="A co-simulated NPU for the virtual board.")
    parser.add_argument("--defect", action="append", default=[], choices=KNOWN_DEFECTS)
    parser.add_argument("--read-latency", type=int, default=1, metavar="R")
    parser.add_argument("--write-latency", type=int, default=1, metavar="W")
    options = parser.parse_args()
    serve(Npu(Latency(options.read_latency, options.write_latency), known_defects(options.defect)))


if __name__ == "__main__":
    main()
