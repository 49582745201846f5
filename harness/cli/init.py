"""`hil init`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from harness.errors import InputError
from harness.folders import SUITE
from harness.userfiles import find_yaml

WORKFLOW = ".github/workflows/npu-hil.yml"
_TESTS = '''"""The board tests that ship with npu-hil. Add your own with the `board` fixture."""

from harness.suite.tests import *  # noqa: F403
'''


def init(folder: Annotated[Path, Argument(metavar="DIR", help="It is made if it is missing.")]) -> None:
    """Start a project in which `pytest --lg-env boards.yaml` runs."""
    from harness.cli.workflow import is_local, own_requirement, workflow

    requirement = own_requirement()
    files = {
        "boards.yaml": (SUITE / "boards.yaml").read_text(encoding="utf-8"),
        "workloads.yaml": (SUITE / "workloads.yaml").read_text(encoding="utf-8"),
        "test_board.py": _TESTS,
        ".gitignore": ".hil/\n",
        WORKFLOW: workflow(requirement),
    }
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            twin = find_yaml(folder, Path(name).stem) if name.endswith(".yaml") else None
            if twin or (folder / name).exists():
                print(f"kept  {twin or folder / name}")
            else:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_text(text, encoding="utf-8")
                print(f"wrote {folder / name}")
                if name == WORKFLOW and is_local(requirement):
                    print(
                        "      It installs npu-hil from this machine. For another runner, change its NPU_HIL."
                    )
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}") from None
    print(f"Now run, in {folder}: pytest --lg-env boards.yaml")
