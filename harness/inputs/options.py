"""How to read inputs. Each field is a key of workloads.yaml and, after two dashes, a command-line flag."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from harness.userfiles import UserModel

Encoding = Literal["int8", "uint8", "real", "unit", "symmetric"]


class InputOptions(UserModel):
    encoding: Encoding | None = Field(
        default=None,
        description="What the numbers mean: int8 (already quantized), uint8 (less 128), real (to be "
        "quantized), unit (pixel / 255) or symmetric (pixel / 127.5 - 1).",
    )
    resize: bool = Field(default=False, description="Scale images to the model's size.")
    array: str | None = Field(default=None, description="The array of an .npz file that holds the inputs.")
    labels: Path | None = Field(default=None, description="A label file: CSV or .npy.")
    limit: int | None = Field(default=None, ge=1, description="Use only the first so many inputs.")


def option(name: str, value: str = "") -> str:
    """An option as a message names it, for the command line and for workloads.yaml alike."""
    return f"--{name} {value}".rstrip() + f" (in workloads.yaml, '{name}: {value or 'true'}')"
