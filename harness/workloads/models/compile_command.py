"""A package that the user's own compiler makes: `compile` in workloads.yaml."""

import functools
import hashlib
import json
import os
import tempfile
from dataclasses import replace
from pathlib import Path

from harness.boards.spec import CacheKind
from harness.children import run_command
from harness.errors import InputError
from harness.folders import cache_folder
from harness.package import files
from harness.package.store import load_package, write_package
from harness.steps import step


@functools.cache
def compile_with(command: str, model: Path, cache: CacheKind, folder: Path, seconds: float) -> Path:
    """The package's folder. Each run compiles anew, into an empty one, as the compiler may have changed."""

    def failure(how: str) -> InputError:
        return InputError(f"the command of `compile` {how}")

    with tempfile.TemporaryDirectory(dir=cache_folder("packages")) as scratch, step(f"run {command}"):
        made = Path(scratch)
        given = {"HIL_MODEL": str(model.absolute()), "HIL_PACKAGE": scratch, "HIL_DATA_CACHE": cache}
        run_command(["sh", "-c", command], failure, seconds, cwd=folder, env=os.environ | given)
        if not (made / files.MANIFEST).exists():
            raise failure(f"wrote no {files.MANIFEST} into the folder $HIL_PACKAGE")
        try:
            package = load_package(made)
        except InputError as error:
            cause = str(error).replace(scratch, "$HIL_PACKAGE")
            raise failure(f"made a package that is refused: {cause}") from None
    stated = package.manifest.get("compiler")
    manifest = {
        **package.manifest,
        "compiler": {**(stated if isinstance(stated, dict) else {}), "command": command},
    }
    # The manifest holds the other files' hashes.
    kept = cache_folder("packages") / hashlib.sha256(json.dumps(manifest).encode()).hexdigest()[:24]
    write_package(replace(package, manifest=manifest), kept)
    return kept
