"""A package with other descriptors: its C plan, its hashes and its report made anew."""

import copy
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from harness.boards.spec import CacheKind
from harness.compiler.defects import DEFECT_WARNING, defect_warnings
from harness.compiler.manifest import contents_keys, totals_report
from harness.compiler.plan import opcode_mask, render_plan
from harness.compiler.report import Json, descriptor_report, traffic_report
from harness.errors import InputError
from harness.npu.descriptor import ALIGNMENT, Descriptor, Opcode
from harness.package.checks import contradictions
from harness.package.model import NOMINAL_BASES, Package
from harness.package.schema import Manifest
from harness.sim.timing import predict
from harness.sim.validation import find_violation

_OPTIONAL_POINTERS = ("input1_base", "param_base", "weight_base")


def repack(original: Package, descriptors: Sequence[Descriptor], cache: CacheKind) -> Package:
    """Raises InputError for descriptors that the NPU would refuse, or that leave the package's regions."""
    if original.arena_bytes % ALIGNMENT:  # the C plan clears whole lines
        raise InputError(f"the package's arena_bytes must be a multiple of {ALIGNMENT}")
    package = replace(original, descriptors=tuple(descriptors), reference=None)
    manifest = copy.deepcopy(dict(original.manifest))
    if cause := next(
        contradictions(package, Manifest.model_validate(manifest | contents_keys(package))), None
    ):
        raise InputError(cause)
    for index, descriptor in enumerate(descriptors):
        if violation := find_violation(_placed(descriptor)):
            raise InputError(f"descriptor {index}: the NPU would refuse it: {violation.reason}")

    header, source = render_plan(package, cache)
    package = replace(package, header=header, source=source)
    stated = manifest.get("compiler")
    shared = {
        "compiler": {**(stated if isinstance(stated, dict) else {}), "edited": True},
        "required_opcode_mask": opcode_mask(package),
    }
    manifest |= shared | contents_keys(package)
    manifest["options"] = {**_options(original), "cache": cache}
    if manifest.get("extension"):  # another compiler's package gets these warnings when it is loaded
        kept = [warning for warning in original.warnings if DEFECT_WARNING not in warning]
        manifest["warnings"] = [*kept, *defect_warnings(descriptors, package.layer_names)]
    # The report only informs, and another compiler's may have any shape.
    with suppress(LookupError, TypeError):
        manifest["report"] |= shared
        _renew_report(manifest["report"], package)
    return replace(package, manifest=manifest, warnings=tuple(manifest.get("warnings", ())))


def stated_cache(package: Package) -> object:
    """The cache instructions of its C plan, if the manifest says."""
    return _options(package).get("cache")


def _options(package: Package) -> Json:
    options = package.manifest.get("options")
    return options if isinstance(options, dict) else {}


def _placed(descriptor: Descriptor) -> tuple[int, ...]:
    """Its words as the C plan leaves them, which moves only the pointers in use."""
    bases = NOMINAL_BASES
    moved = descriptor.relocated(arena=bases.arena, weights=bases.weights, params=bases.params)
    unused = {name: getattr(descriptor, name) for name in _OPTIONAL_POINTERS if not getattr(moved, name)}
    return replace(moved, **unused).words()


def _renew_report(report: Json, package: Package) -> None:
    counters = [timing.counters for timing in predict(package.relocated())]
    report["totals"] |= totals_report(package, counters)
    for entry in report["operators"]:
        if (last := entry["descriptor_index"]) is not None:
            own = [counters[index] for index in entry.get("descriptors", [last])]
            record = package.descriptors[last]
            entry |= descriptor_report(record, counters[last]) | traffic_report(own)
            entry["quantization"] |= {"act_min": record.act_min, "act_max": record.act_max}
            entry["arena"] |= {
                "input_offset": record.input0_base,
                "input1_offset": record.input1_base if record.opcode == Opcode.ADD else None,
                "output_offset": record.output_base,
                "output_bytes": record.output_bytes,
            }
