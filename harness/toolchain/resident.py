"""The runners that may lie in a board's flash: this release's, and the first release's."""

import hashlib
import json
from pathlib import Path

from harness.boards.spec import BoardSpec
from harness.folders import FIRMWARE
from harness.toolchain.build import built_source_id, source_id
from harness.toolchain.firmware import layout_script, port_files, runner_recipe


def fits_board(runner_id: str, spec: BoardSpec) -> bool:
    """Whether a runner with this source id was built for the board's settings."""
    # A runner that answers has coped with the port's stop bits, whichever it was built for.
    specs = (spec.model_copy(update={"stop_bits": bits}) for bits in (spec.stop_bits, 3 - spec.stop_bits))
    current = (built_source_id(runner_recipe(each)) for each in specs)
    return runner_id in current or (not spec.hal and runner_id == _first_release_id(spec))


def _first_release_id(spec: BoardSpec) -> str:
    """What that release computed, from the hashes of its sources. None of this may follow later changes."""
    release = json.loads(Path(__file__).with_name("released_runner.json").read_bytes())
    macros = {"HIL_CORE_HZ": spec.core_hz, "HIL_BAUD": spec.baud, "HIL_MODULE_BASE": spec.layout.module.base}
    macros |= {f"HIL_CACHE_{spec.cache.upper()}": 1} | {
        f"HIL_HAS_{name.upper()}": 1 for name in spec.memories
    }
    macros |= ({} if spec.npu_base is None else {"HIL_NPU_BASE": spec.npu_base}) | spec.defines
    header = "".join(f"#define {name} {value:#x}\n" for name, value in sorted(macros.items()))
    files = {"board_config.h": header.encode(), "layout.ld": layout_script(spec).encode()}
    hashes = release["runner"] | (release["npu_driver"] if spec.has_npu else {})
    if spec.port.parent == FIRMWARE / "boards":
        hashes |= release["ports"].get(spec.port.name, {})
    else:
        files |= port_files(spec, "*.[chS]", "*.ld")
    hashes |= {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}

    base, *extensions = spec.march.split("_")
    needed = ["zicsr", "zifencei", *(["zicbom"] if spec.cache == "zicbom" else [])]
    march, mabi = "_".join([base, *sorted({*extensions, *needed})]), f"-mabi={spec.mabi}"
    sources = sorted(name for name in hashes if name.endswith((".c", ".s", ".S")))
    return source_id(hashes, [f"-march={march}", mabi, *release["flags"], *sources], [f"-march={base}", mabi])
