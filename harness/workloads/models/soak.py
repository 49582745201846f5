"""A model's inputs over and over, and the error rate that this shows."""

import contextlib
import itertools
import math
import time
from collections.abc import Callable, Iterator

from harness.inputs.sets import InputSet, Sample
from harness.results.records import Verdict
from harness.results.workload import WorkloadResult
from harness.run.run import RunOptions

CONFIDENCE = 0.95


def passes(inputs: InputSet, options: RunOptions) -> Iterator[Sample]:
    """The first pass is always whole, and it alone carries labels, so that top-1 is that of the set."""
    deadline = time.monotonic() + (options.duration or math.inf)
    yield from inputs
    for number in itertools.count(2) if options.duration else range(2, options.repeat + 1):
        for sample in inputs:
            if time.monotonic() >= deadline:
                return
            yield sample._replace(name=f"{sample.name}#{number}", label=None)


@contextlib.contextmanager
def progress(name: str, inputs: InputSet, options: RunOptions) -> Iterator[Callable[[], None]]:
    """Yields what to call after each inference. With a duration, the steps shown are seconds."""
    steps = math.ceil(options.duration or len(inputs) * options.repeat)
    started, shown = time.monotonic(), 0
    with options.progress(name, steps) as advance:

        def follow_the_clock() -> None:
            nonlocal shown
            while shown < min(steps, int(time.monotonic() - started)):
                shown += 1
                advance()

        yield follow_the_clock if options.duration else advance


def report_error_rate(result: WorkloadResult, options: RunOptions) -> None:
    errors = result.cases.verdicts[Verdict.FAIL]
    inferences = errors + result.cases.verdicts[Verdict.PASS]
    if not inferences or (options.repeat == 1 and not options.duration):
        return
    rate, bound = errors / inferences, upper_bound(errors, inferences)
    result.metrics |= {"inferences": inferences, "errors_per_inference": rate, "error_rate_bound": bound}
    waived = ", waived differences apart" if result.cases.waived else ""
    result.notes.append(
        f"{errors:,} errors in {inferences:,} inferences{waived}: {rate:.3g} per inference, "
        f"and at most {bound:.3g} with {CONFIDENCE:.0%} confidence"
    )


def upper_bound(errors: int, trials: int) -> float:
    """The one-sided Clopper-Pearson bound on the rate."""
    from scipy.special import betaincinv  # slow to load, and only a soak needs it

    return float(betaincinv(errors + 1, trials - errors, CONFIDENCE)) if errors < trials else 1.0
