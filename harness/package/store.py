"""Packages on disk: ours, and those from retroSoC's compiler."""

import hashlib
import json
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from harness.errors import InputError, as_input_error
from harness.npu.descriptor import DESCRIPTOR_BYTES, Descriptor, pack_descriptors, unpack_descriptors
from harness.package import files, limits
from harness.package.checks import contradictions
from harness.package.cpu_steps import VALUES, CpuStep, Source
from harness.package.model import EdgeTensor, Package, Softmax, Variable
from harness.package.schema import (
    SCHEMA,
    STAGED_EXTENSION,
    CpuStepEntry,
    JobEntry,
    Manifest,
    SimpleEdge,
    SimpleManifest,
    StagedEdge,
    StagedManifest,
)
from harness.userfiles import read_bytes, validate


def write_package(package: Package, folder: Path) -> None:
    """Write all six files or none, leaving whatever else is in the folder."""
    contents = files.contents(package)
    contents[files.MANIFEST] = (json.dumps(package.manifest, indent=2, sort_keys=True) + "\n").encode()
    with as_input_error(f"{folder}: cannot write the package"):
        _publish(contents, folder)


def _publish(contents: dict[str, bytes], folder: Path) -> None:
    for name in contents:
        if (folder / name).is_dir():
            raise InputError(f"{folder / name}: is a folder, so the package cannot be written")
    exists = folder.is_dir()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".package-", dir=folder if exists else folder.parent) as scratch:
        staged = Path(scratch) / "package"
        staged.mkdir()
        for name, data in contents.items():
            (staged / name).write_bytes(data)
        if not exists:
            try:
                staged.rename(folder)
                return
            except OSError:
                if not folder.is_dir():  # else another process made it meanwhile
                    raise
        # The manifest moves last: until then its hashes refuse any mixture of old and new files.
        for name in contents:
            (staged / name).replace(folder / name)


def load_package(folder: Path) -> Package:
    """Nothing in the manifest is trusted, and no other file is parsed before its hash has matched."""
    path = folder / files.MANIFEST
    document = _read_document(path)
    manifest: SimpleManifest | StagedManifest
    if document.get("extension") == STAGED_EXTENSION:
        parts = _staged_parts(manifest := validate(StagedManifest, document, path))
    else:
        parts = _simple_parts(manifest := validate(SimpleManifest, document, path))
    prefix = _prefix(manifest, path)
    contents = _read_verified(folder, manifest, prefix)
    descriptors = _descriptors(contents[files.DESCRIPTORS], manifest, folder / files.DESCRIPTORS)
    package = Package(
        workload=manifest.workload,
        prefix=prefix,
        model_sha256=manifest.source_model_sha256,
        descriptors=descriptors,
        layer_names=tuple(layer.name or f"descriptor_{n}" for n, layer in enumerate(manifest.tensors.layers)),
        weights=contents[files.WEIGHTS],
        params=contents[files.PARAMS],
        arena_bytes=manifest.arena_bytes,
        guard_bytes=manifest.guard_bytes,
        inputs=parts.inputs,
        outputs=parts.outputs,
        softmax=parts.softmax,
        cpu_steps=parts.cpu_steps,
        variables=parts.variables,
        header=_text(contents, folder / files.header_name(prefix)),
        source=_text(contents, folder / files.source_name(prefix)),
        manifest=document,
        warnings=(*manifest.warnings, *parts.warnings),
    )
    if cause := next(contradictions(package, manifest), None):
        raise InputError(f"{path}: {cause}")
    return package


class _PlanParts(NamedTuple):
    """What the two kinds of manifest give in different ways."""

    inputs: tuple[EdgeTensor, ...]
    outputs: tuple[EdgeTensor, ...]
    softmax: Softmax | None = None
    cpu_steps: tuple[CpuStep, ...] = ()
    variables: tuple[Variable, ...] = ()
    warnings: tuple[str, ...] = ()


def _simple_parts(manifest: SimpleManifest) -> _PlanParts:
    tensors, output, softmax = manifest.tensors, manifest.report.output, _softmax(manifest)
    result = tensors.output or tensors.layers[output.source_descriptor]
    return _PlanParts(
        (_edge(tensors.input, manifest.input_offset, tensors.input.scale, tensors.input.zero_point),),
        (_edge(output, output.source_offset, result.output_scale, result.output_zero_point),),
        softmax,
        warnings=tuple(_foreign_warnings(manifest, softmax)),
    )


def _staged_parts(manifest: StagedManifest) -> _PlanParts:
    def edge(entry: StagedEdge) -> EdgeTensor:
        return EdgeTensor(shape=tuple(entry.model_shape), **entry.model_dump(exclude={"model_shape"}))

    return _PlanParts(
        tuple(map(edge, manifest.tensors.inputs)),
        tuple(map(edge, manifest.tensors.outputs)),
        cpu_steps=tuple(_cpu_steps(manifest)),
        variables=tuple(Variable(**dict(entry)) for entry in manifest.tensors.variables),
    )


def _cpu_steps(manifest: StagedManifest) -> Iterator[CpuStep]:
    done = 0
    for entry in manifest.steps:
        if not isinstance(entry, CpuStepEntry):
            done += entry.count
            continue
        yield CpuStep(
            op=entry.op,
            shape=tuple(entry.shape),
            sources=tuple(Source(each.offset, tuple(each.strides), each.constant) for each in entry.sources),
            values=tuple(entry.values[name] for name in VALUES.get(entry.op, ())),
            name=entry.name,
            after=done,
            output_offset=entry.output_offset,
            table_offset=entry.table_offset,
        )


def _read_document(path: Path) -> dict[str, Any]:
    try:
        document = json.loads(_read_regular(path, limits.MAX_MANIFEST_BYTES))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON: {error}") from None
    if not isinstance(document, dict):
        raise InputError(f"{path}: not a package manifest")
    for key, known in (("schema", SCHEMA), ("extension", STAGED_EXTENSION)):
        if isinstance(version := document.get(key), int) and version > known:
            raise InputError(f"{path}: {key} {version} is newer than this version of npu-hil reads ({known})")
    return document


def _read_regular(path: Path, limit: int) -> bytes:
    if not path.is_file():
        raise InputError(f"{path}: missing, or not a regular file")
    return read_bytes(path, limit)


def _prefix(manifest: Manifest, path: Path) -> str:
    suffix = files.header_name("")
    prefix = next((name.removesuffix(suffix) for name in manifest.files if name.endswith(suffix)), "")
    if not re.fullmatch(limits.PREFIX_PATTERN, prefix) or set(manifest.files) != set(_size_limits(prefix)):
        raise InputError(
            f"{path}: files must be exactly {', '.join(_size_limits('PREFIX'))}, "
            "where PREFIX is a lower-case C name"
        )
    return prefix


def _size_limits(prefix: str) -> dict[str, int]:
    return {
        files.DESCRIPTORS: limits.MAX_DESCRIPTORS * DESCRIPTOR_BYTES,
        files.WEIGHTS: limits.MAX_WEIGHT_BYTES,
        files.PARAMS: limits.MAX_PARAM_BYTES,
        files.header_name(prefix): limits.MIB,
        files.source_name(prefix): limits.MAX_SOURCE_BYTES,
    }


def _read_verified(folder: Path, manifest: Manifest, prefix: str) -> dict[str, bytes]:
    contents = {}
    for name, limit in _size_limits(prefix).items():
        data = contents[name] = _read_regular(folder / name, limit)
        entry = manifest.files[name]
        if len(data) != entry.bytes or hashlib.sha256(data).hexdigest() != entry.sha256:
            raise InputError(
                f"{folder / name}: its size or SHA-256 hash differs from that in {files.MANIFEST}; "
                "the file changed after it was compiled"
            )
    return contents


def _descriptors(
    records: bytes, manifest: SimpleManifest | StagedManifest, path: Path
) -> tuple[Descriptor, ...]:
    in_jobs = sum(step.count for step in manifest.steps if isinstance(step, JobEntry))
    if in_jobs != len(manifest.tensors.layers) or len(records) != in_jobs * DESCRIPTOR_BYTES:
        raise InputError(f"{path}: its length and the number of layers in {files.MANIFEST} disagree")
    descriptors = tuple(unpack_descriptors(records))
    if pack_descriptors(descriptors) != records:
        raise InputError(f"{path}: a record is not of ABI 1.0, or sets reserved bits")
    return descriptors


def _text(contents: dict[str, bytes], path: Path) -> str:
    try:
        return contents[path.name].decode()
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text") from None


def _edge(entry: SimpleEdge, offset: int, scale: float, zero_point: int) -> EdgeTensor:
    return EdgeTensor(
        shape=entry.own_shape,
        offset=offset,
        scale=scale,
        zero_point=zero_point,
        dtype=entry.dtype,
        outer_scale=entry.outer_scale,
        outer_zero_point=entry.outer_zero_point,
    )


def _softmax(manifest: SimpleManifest) -> Softmax | None:
    step, output = manifest.softmax, manifest.report.output
    if step is None:
        return None
    classes = step.classes or (1, *output.own_shape)[-1]
    return Softmax(
        input_multiplier=step.input_multiplier,
        input_left_shift=step.input_left_shift,
        diff_min=step.diff_min,
        rows=output.bytes // classes,
        classes=classes,
    )


def _foreign_warnings(manifest: SimpleManifest, softmax: Softmax | None) -> list[str]:
    """The known faults of the softmax in retroSoC's own C plans."""
    if manifest.extension or not softmax or not manifest.softmax:
        return []
    faults = {
        "it has no parameters, so those of keyword spotting are assumed": (
            "input_multiplier" not in manifest.softmax.model_fields_set
        ),
        f"its C treats the {softmax.rows} rows as one, and will disagree": softmax.rows > 1,
        "its C is undefined when 512 or more classes are nearly equal": softmax.classes >= 512,
    }
    return [f"this package's softmax: {fault}" for fault, applies in faults.items() if applies]
