"""Raw NPU jobs, one JSON object to a line: memory before, and what must hold afterwards."""

import difflib
import json
import struct
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from harness.errors import InputError, as_input_error, without_controls
from harness.folders import replacing
from harness.npu.descriptor import DESCRIPTOR_BYTES, DESCRIPTOR_WORDS, Span
from harness.userfiles import unknown_name

FORMAT = 2
_FIRST_FORMAT = 1  # for a line that needs no more, so that every release reads it
JOB_SUFFIXES = (".jsonl", ".json", ".ndjson")
MAX_LINE_CHARACTERS = 128 << 20
MAX_JOB_DESCRIPTORS = 0xFFFF
MAX_STARVE_TIMEOUT = 1_000_000  # the memory is held up for twice as long
ADDRESS_SPACE = 1 << 32
OPTIONAL_FIELDS = ("fault_code", "fault_descriptor", "fault_address", "fault_info", "completed_descriptors")

Record = dict[str, Any]
Words = tuple[int, ...]
Parsed = TypeVar("Parsed")


class Segment(NamedTuple):
    address: int
    data: bytes

    @property
    def span(self) -> Span:
        return Span(self.address, len(self.data))


class DisturbanceKind(StrEnum):
    ABORT = "abort"
    RESET = "reset"  # by the resource controller
    SOFT_RESET = "soft-reset"  # which a busy NPU must refuse
    STARVE = "starve"  # of memory, under a short watchdog

    @property
    def participle(self) -> str:
        words = {"abort": "is aborted", "reset": "is reset", "starve": "is starved"}
        return words.get(self.value, "gets a SOFT_RESET")


class Disturbance(NamedTuple):
    kind: DisturbanceKind
    cycle: int  # of the NPU, after START
    timeout: int | None = None  # TIMEOUT_CYCLES, to starve a job

    @property
    def stops(self) -> bool:
        return self.kind in (DisturbanceKind.ABORT, DisturbanceKind.RESET)

    def __str__(self) -> str:
        watchdog = f", TIMEOUT_CYCLES {self.timeout:,}" if self.timeout else ""
        return f"{self.kind} at cycle {self.cycle:,}{watchdog}"


@dataclass(frozen=True, kw_only=True)
class RawJob:
    """One job: the memory before it, and its expected results. A field that is None is not compared."""

    name: str
    memory: tuple[Segment, ...]
    job_base: int
    job_count: int
    expect: tuple[Segment, ...]
    result_code: int
    fault_code: int | None = None
    fault_descriptor: int | None = None
    fault_address: int | None = None
    fault_info: int | None = None
    completed_descriptors: int | None = None
    disturbance: Disturbance | None = None  # the fields above are those of the undisturbed job
    power_cycle: bool | None = None  # it must be the first job after power-on
    seed: int | None = None  # a simulation of RTL is started anew with it; other boards ignore it


def read_jobs(path: Path) -> Iterator[RawJob]:
    return _read_lines(path, _raw_job)


def read_descriptor_jobs(path: Path) -> Iterator[tuple[str, list[Words]]]:
    """Each line's name and descriptors, from `descriptor`, `descriptors` or the job's `memory`."""
    return _read_lines(path, lambda record: (_name(record), _descriptors(record)))


def read_job_tables(path: Path) -> Iterator[tuple[str, int | None, list[Words]]]:
    """The same, with the descriptors' address if the line gives one."""

    def table(record: Record) -> tuple[str, int | None, list[Words]]:
        base = _word(record["job_base"], "job_base") if "job_base" in record else None
        return _name(record), base, _descriptors(record)

    return _read_lines(path, table)


def write_jobs(path: Path, jobs: Iterable[RawJob]) -> None:
    """Replace `path` whole, or not at all."""
    with as_input_error(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft, draft.open("w", encoding="utf-8") as file:
            file.writelines(json.dumps(_record(job), separators=(",", ":")) + "\n" for job in jobs)


def _record(job: RawJob) -> Record:
    record = {"format": _FIRST_FORMAT} | {key: value for key, value in vars(job).items() if value is not None}
    if job.disturbance:
        given = {key: value for key, value in job.disturbance._asdict().items() if value is not None}
        record["disturbance"] = given
    if job.disturbance or job.power_cycle:
        record["format"] = FORMAT
    for key in ("memory", "expect"):
        record[key] = [{"address": block.address, "hex": block.data.hex()} for block in getattr(job, key)]
    return record


def _read_lines(path: Path, parse: Callable[[Record], Parsed]) -> Iterator[Parsed]:
    found = False
    try:
        with path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS + 1), ""), 1):
                if line.isspace():
                    continue
                with as_input_error(f"{path}, line {number}", ValueError):
                    parsed = parse(_decode(line))
                found = True
                yield parsed
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    if not found:
        raise InputError(f"{path}: holds no jobs")


def _decode(line: str) -> Record:
    if len(line) > MAX_LINE_CHARACTERS:
        raise ValueError(f"longer than the limit of {MAX_LINE_CHARACTERS:,} characters")
    try:
        record = json.loads(line, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        raise ValueError(f"not one whole JSON object: {error.msg} (column {error.pos + 1})") from None
    except RecursionError:
        raise ValueError("nested too deeply") from None
    if not isinstance(record, dict):
        raise ValueError("each line must be one JSON object")
    if (version := _word(record.get("format", FORMAT), "format")) > FORMAT:
        raise ValueError(f"format {version} is newer than this npu-hil reads ({FORMAT}); upgrade npu-hil")
    return record


def _without_repeats(pairs: list[tuple[str, Any]]) -> Record:
    record: Record = {}
    for key, value in pairs:
        if key in record:
            raise ValueError(f"the key '{key}' appears twice")
        record[key] = value
    return record


def _raw_job(record: Record) -> RawJob:
    # Other keys are ignored, but a mistyped field must not quietly switch its check off.
    optional = (*OPTIONAL_FIELDS, "disturbance", "power_cycle", "seed")
    absent = [key for key in optional if key not in record]
    for key in record:
        if key not in optional and difflib.get_close_matches(key.lower(), absent, cutoff=0.85):
            raise ValueError(unknown_name("key", key, absent))
    if not isinstance(power_cycle := record.get("power_cycle"), bool | None):
        raise ValueError("power_cycle must be true or false")
    return RawJob(
        power_cycle=power_cycle,
        name=_name(record),
        memory=_blocks(record, "memory"),
        expect=_blocks(record, "expect"),
        disturbance=_disturbance(record.get("disturbance")),
        **{key: _word(_required(record, key), key) for key in ("job_base", "job_count", "result_code")},
        **{key: _word(record[key], key) for key in (*OPTIONAL_FIELDS, "seed") if record.get(key) is not None},
    )


def _disturbance(given: object) -> Disturbance | None:
    if given is None:
        return None
    if not isinstance(given, dict):
        raise ValueError("disturbance must be an object with 'kind' and 'cycle'")
    if unknown := [key for key in given if key not in Disturbance._fields]:
        raise ValueError(f"disturbance: {unknown_name('key', unknown[0], Disturbance._fields)}")
    kind, kinds = str(_required(given, "kind")).lower().replace("_", "-"), list(map(str, DisturbanceKind))
    if kind not in kinds:
        raise ValueError(f"disturbance: {unknown_name('kind', kind, kinds)}")
    cycle = _word(_required(given, "cycle"), "disturbance.cycle")
    timeout = None if given.get("timeout") is None else _word(given["timeout"], "disturbance.timeout")
    if (timeout is None) == (kind == DisturbanceKind.STARVE):
        raise ValueError("the kind 'starve' needs a disturbance.timeout, and no other kind takes one")
    if timeout is not None and not 1 <= timeout <= MAX_STARVE_TIMEOUT:
        raise ValueError(f"disturbance.timeout must be from 1 to {MAX_STARVE_TIMEOUT:,}, not {timeout:,}")
    return Disturbance(DisturbanceKind(kind), cycle, timeout)


def _required(record: Record, key: str) -> Any:
    if key not in record:
        raise ValueError(f"the key '{key}' is missing")
    return record[key]


def _name(record: Record) -> str:
    name = _required(record, "name")
    if not isinstance(name, str) or not name.strip():
        raise ValueError("name must be text")
    return without_controls(name.strip())  # a reproducer is named after a file, which may be called anything


def _word(value: object, what: str) -> int:
    if type(value) is not int or not 0 <= value < ADDRESS_SPACE:
        raise ValueError(f"{what} must be a whole number from 0 to {ADDRESS_SPACE - 1}, not {value!r:.40}")
    return value


def _blocks(record: Record, key: str) -> tuple[Segment, ...]:
    items = _required(record, key)
    if not isinstance(items, list):
        raise ValueError(f"{key} must be a list of objects with 'address' and 'hex'")
    return tuple(_block(item, f"{key}[{index}]") for index, item in enumerate(items))


def _block(item: object, what: str) -> Segment:
    if not isinstance(item, dict) or "address" not in item or not isinstance(item.get("hex"), str):
        raise ValueError(f"{what} must be an object with 'address' and 'hex'")
    try:
        data = bytes.fromhex(item["hex"])
    except ValueError:
        raise ValueError(f"{what}.hex must be pairs of hexadecimal digits") from None
    block = Segment(_word(item["address"], f"{what}.address"), data)
    if block.span.end > ADDRESS_SPACE:
        raise ValueError(f"{what} runs past the end of the 32-bit address space")
    return block


def _descriptors(record: Record) -> list[Words]:
    if "descriptor" in record:
        return [_words(record["descriptor"], "descriptor")]
    if "descriptors" in record:
        listed = record["descriptors"]
        if not isinstance(listed, list) or not 1 <= len(listed) <= MAX_JOB_DESCRIPTORS:
            raise ValueError(f"descriptors must be a list of 1 to {MAX_JOB_DESCRIPTORS:,} descriptors")
        return [_words(words, f"descriptors[{index}]") for index, words in enumerate(listed)]
    if "memory" in record:
        return _descriptors_in_memory(record)
    raise ValueError("one of the keys 'descriptor', 'descriptors' and 'memory' is needed")


def _words(words: object, what: str) -> Words:
    if not isinstance(words, list) or len(words) != DESCRIPTOR_WORDS:
        raise ValueError(f"{what} must be a list of {DESCRIPTOR_WORDS} words")
    return tuple(_word(word, f"{what}[{index}]") for index, word in enumerate(words))


def _descriptors_in_memory(record: Record) -> list[Words]:
    base, count = (_word(_required(record, key), key) for key in ("job_base", "job_count"))
    if not 1 <= count <= MAX_JOB_DESCRIPTORS:
        raise ValueError(f"job_count must be from 1 to {MAX_JOB_DESCRIPTORS:,}, not {count}")
    table = Span(base, count * DESCRIPTOR_BYTES)
    data, given = bytearray(table.size), bytearray(table.size)
    for block in _blocks(record, "memory"):
        if block.span.overlaps(table):
            start, end = max(block.address, base), min(block.span.end, table.end)
            data[start - base : end - base] = block.data[start - block.address : end - block.address]
            given[start - base : end - base] = b"\1" * (end - start)
    if 0 in given:
        raise ValueError(f"memory lacks the descriptor bytes at {base + given.index(0):#010x}")
    return list(struct.iter_unpack(f"<{DESCRIPTOR_WORDS}I", data))
