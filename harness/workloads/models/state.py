"""The inputs of a model with state, each made complete in itself."""

from collections.abc import Iterable, Iterator

import numpy as np

from harness.inputs.sets import Sample
from harness.package.model import Package


def with_state(package: Package, samples: Iterable[Sample]) -> Iterator[Sample]:
    """Consecutive steps, whose data end with the golden state before each.

    So a step can be run again, after a recovery, in a diagnosis or on another board. Samples that already
    have a state are left as they are.
    """
    if not package.variables:
        yield from samples
        return
    from harness.sim.golden import GoldenModel  # loads numba

    model = GoldenModel(package)
    for sample in samples:
        if sample.data.size != package.input_bytes:
            yield sample
            continue
        before = model.state
        model.run(sample.data[None], keep_layers=False)
        yield sample._replace(data=np.concatenate([sample.data, before]))
