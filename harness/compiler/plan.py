"""The C plan: a header and a source file that embed the package and run it through retroSoC's HAL."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from harness.boards.spec import CacheKind
from harness.npu.descriptor import Opcode
from harness.npu.result import Counters
from harness.package.cpu_steps import CpuOp
from harness.package.files import header_name, relocations, staged_tables
from harness.package.model import Package

# EXECUTION_READY and DOUBLE_ROUNDING.
CAPABILITY_MASK = 0x12

# GCC takes 140 bytes of memory for each number of a list, and 20 for each byte of a string.
LONGEST_LIST = 1 << 20
_BYTES_PER_LINE, _BYTES_PER_STRING = 24, 1000
_LITERALS = [f"{value}," for value in range(256)]


def opcode_mask(package: Package) -> int:
    return sum({1 << descriptor.opcode for descriptor in package.descriptors})


def render_plan(package: Package, cache_kind: CacheKind) -> tuple[str, str]:
    """The header and the source. Of the user's text only the checked prefix goes into them."""
    values = {
        "package": package,
        "name": f"rs_{package.prefix}_npu",
        "NAME": f"RS_{package.prefix.upper()}_NPU",
        "header": header_name(package.prefix),
        "cache": cache_kind,
        "capability_mask": CAPABILITY_MASK,
        "opcodes": Opcode,
        "opcode_mask": opcode_mask(package),
        "relocations": relocations(package.descriptors),
        "tables": staged_tables(package) if package.is_staged else {},
        "has_strings": max(len(package.weights), len(package.params)) > LONGEST_LIST,
        "counters": Counters._fields,
        "all_ops": [f"OP_{op.name}" for op in CpuOp],
        "ops": {step.op.name for step in package.cpu_steps},
    }
    header, source = (_environment().get_template(f"plan.{kind}.j2").render(values) for kind in "hc")
    return header, source


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("harness.compiler"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(array_size=_array_size, initializer=_initializer)
    return environment


def _array_size(data: bytes) -> int:
    """C has no empty arrays, and a string ends in a zero."""
    return len(data) + (not data or len(data) > LONGEST_LIST)


def _initializer(data: bytes) -> str:
    if len(data) > LONGEST_LIST:
        parts = (data[start : start + _BYTES_PER_STRING] for start in range(0, len(data), _BYTES_PER_STRING))
        return "\n".join('    "\\x' + part.hex("x").replace("x", "\\x") + '"' for part in parts)
    lines = (data[start : start + _BYTES_PER_LINE] for start in range(0, len(data), _BYTES_PER_LINE))
    return "\n".join("    " + "".join([_LITERALS[value] for value in line]) for line in lines) or "    0"
