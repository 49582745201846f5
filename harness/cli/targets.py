"""From a command's TARGET and its input options to a package and its inputs."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from harness.errors import InputError
from harness.inputs.selection import check_share, select_inputs
from harness.inputs.sets import InputSet
from harness.options import Options
from harness.package.model import EdgeTensor
from harness.userfiles import as_stored, unknown_name
from harness.workloads.catalog import DIGITS, PINNED, Unavailable, WorkloadEntry
from harness.workloads.models.packages import apply_cut, target_name


class Model(NamedTuple):
    name: str
    path: Path
    named: WorkloadEntry | None = None  # for a model that workloads.yaml knows by name
    source: Path | None = None  # or the file or folder that it is named after


def find_model(target: Path) -> Model:
    """A file or folder, or else a name such as mlperf-tiny:kws, which may be downloaded."""
    text = str(target)
    if target.exists() or not (text.lower().startswith(("builtin", "mlperf")) and ":" in text):
        return Model(target_name(target), as_stored(target), source=as_stored(target))
    if text not in (DIGITS, *PINNED):
        raise InputError(unknown_name("model", text, [DIGITS, *PINNED]))
    named = WorkloadEntry(name=text.partition(":")[2], model=text)
    return Model(named.name, _locate(named, random=1)[0], named)


def model_and_reference(target: Path, options: Options) -> tuple[Model, Path | None]:
    """As --reference and --cut ask. A cut model has another name, so that the history keeps it apart."""
    model, reference = find_model(target), find_model(options.reference).path if options.reference else None
    path, reference = apply_cut(model.path, reference, options.cut)
    return model if path == model.path else model._replace(name=f"{model.name}-cut", path=path), reference


def inputs_of(model: Model, edges: Sequence[EdgeTensor], options: Options) -> InputSet:
    """Those that the options name. Without any, a named model brings its own, as in workloads.yaml."""
    path = options.inputs
    if model.named and path is None and options.random is None:
        path = _locate(model.named, min_top1=options.min_top1, min_auc=options.min_auc)[1]
        if path is None:
            stand_in = model.named.model_copy(update={"limit": options.limit, "seed": options.seed})
            return stand_in.open_inputs(edges)
    inputs = select_inputs(edges, path, options.random, options.seed, options.for_inputs())
    check_share(options.min_top1, inputs, "--min-top1", path)
    return inputs


def _locate(named: WorkloadEntry, **keys: object) -> tuple[Path, Path | None]:
    try:
        return named.model_copy(update=keys).locate()
    except Unavailable as error:
        raise InputError(f"{named.model}: {error.reason}") from None
