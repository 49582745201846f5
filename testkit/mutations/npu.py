"""`python -m testkit.mutations.npu ORDER ...` is a virtual board whose NPU has the fault that ORDER names.

The file is read at every job, so one board serves many runs. A fault that changes anything says so in
a file beside it.
"""

import json
import random
import sys
from pathlib import Path
from unittest.mock import patch

from harness.sim.layer import Defect
from harness.virtual import __main__ as virtual
from harness.virtual import board


class SeededFault(Defect):
    """It strikes one layer, in every inference or in just one."""

    def __init__(self, order):
        self._order, self._text, self._kind = order, "", None

    def load(self, layer):
        if (text := self._order.read_text()) != self._text:
            self._text, order = text, json.loads(text)
            self._kind, self._seed, self._layers, self._seen = (
                order["kind"],
                order["seed"],
                order["layers"],
                0,
            )
            choice = random.Random(self._seed)
            self._layer, self._only_in = (
                choice.randrange(self._layers),
                choice.choice([None, choice.randrange(8)]),
            )
        inference, index = divmod(self._seen, self._layers)
        self._seen += 1
        due = index == self._layer and self._only_in in (None, inference)
        self._now, self._random = self._kind if due else None, random.Random(self._seed + 1)

    def _strikes(self, kind):
        if self._now == kind:
            self._order.with_suffix(".struck").write_text(f"layer {self._layer}, inference {self._only_in}")
        return self._now == kind

    def output(self, layer, output, written):
        if self._strikes("an output bit"):
            output.flat[self._random.randrange(output.size)] ^= 1 << self._random.randrange(7)
        if self._strikes("an unwritten position"):
            written.flat[self._random.randrange(written.size)] = False

    def stored(self, layer, output, memory):
        own = layer.descriptor
        spans = {
            "its input": own.input0_span,
            "its weights": own.weight_span,
            "its parameters": own.param_span,
        }
        places = {f"a write to {name}": self._within(span) for name, span in spans.items() if span.size}
        places["a write past its output"] = own.output_span.end + int(2 ** self._random.uniform(0, 15)) - 1
        places["a write before its output"] = own.output_base - int(2 ** self._random.uniform(0, 12))
        for kind, address in places.items():
            if self._strikes(kind):
                _invert(memory, address)

    def counters(self, layer, counters):
        if not self._strikes("a counter"):
            return counters
        name = self._random.choice(counters._fields)
        return counters._replace(**{name: getattr(counters, name) + 1})

    def retired(self, address, memory):
        if self._strikes("a write to its descriptor"):
            _invert(memory, address + self._random.randrange(128))

    def _within(self, span):
        return span.address + self._random.randrange(span.size)


def _invert(memory, address):
    memory.write(address, bytes([memory.read(address, 1)[0] ^ 0xFF]))


def main():
    fault, create = SeededFault(Path(sys.argv.pop(1))), board.create_npu

    def create_faulty(*arguments):
        npu = create(*arguments)
        npu.defects = (*npu.defects, fault)
        return npu

    with patch.object(board, "create_npu", create_faulty):
        return virtual.main()


if __name__ == "__main__":
    sys.exit(main())
