"""One changed line in the C code that a model's run goes through."""

import re

# By the end of the file's name, the functions that every run calls. Those of a plan are the compiler's work.
GENERATED = {
    "_npu.c": ("copy", "relocate", "_prepare", "_execute", "exponential", "reciprocal", "softmax_row")
}
FIRMWARE = {
    "module/plan.c": ("digest", "prepare", "infer", "step"),
    "hal/job.c": ("hil_job_describe", "hil_job_run"),
    "hal/npu.c": ("rs_npu_submit", "rs_npu_get_status", "rs_npu_wait", "counter", "rs_npu_snapshot_counters"),
}
RUNNER = {"runner/loops.c": ("hil_crc32", "hil_fill"), "runner/commands.c": ("digest", "command_store")}

_SLIPS = (
    (r"^\s+(?!return)[\w*][\w.>\[\]-]*(\(| [-+|^]?= ).*;$", ";"),
    (r" \+ ", " - "),
    (r" - ", " + "),
    (r" \+= ", " = "),
    (r" < ", " + 1 < "),
    (r" == ", " != "),
    (r" >> ", " >> 1 >> "),
    (r" = 0;", " = 1;"),
)


def slips(text, functions):
    """Each is a line's number, and what takes its place."""
    inside = False
    for number, line in enumerate(text.splitlines()):
        if re.match(rf"\w.*(?:{'|'.join(functions)})\(.*[^;]$", line):
            inside = True
        elif line.startswith("}"):
            inside = False
        elif inside and not line.lstrip().startswith(("/*", "#")):
            changed = (re.sub(pattern, new, line, count=1) for pattern, new in _SLIPS)
            yield from ((number, new) for new in changed if new != line)


def with_slip(files, where, random):
    """The files with one slip, and what it is. None unless they include all of those in `where`."""
    if not all(any(name.endswith(ending) for name in files) for ending in where):
        return None
    choices = [
        (name, *slip)
        for name in sorted(files)
        for ending, functions in where.items()
        if name.endswith(ending)
        for slip in slips(files[name].decode(), functions)
    ]
    name, number, new = random.choice(choices)
    lines = files[name].decode().splitlines(keepends=True)
    said = f"{name}: `{lines[number].strip()}` became `{new.strip()}`"
    lines[number] = f"{new}\n"
    return files | {name: "".join(lines).encode()}, said
