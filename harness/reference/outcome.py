"""What a comparison with the reference found."""

from pydantic import BaseModel

MICRO = "TensorFlow Lite Micro"


class Outcome(BaseModel):
    inputs: int = 0  # that were compared
    layers: int = 0
    difference: str = ""  # the first
    details: list[str] = []
    gaps: list[str] = []  # what could not be compared, and why
    repeatable: bool = True  # false if this machine's state had a say, as in a time-out
