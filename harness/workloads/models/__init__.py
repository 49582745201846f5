"""Models: their packages, their plans on a board, and the judging of every layer."""

from harness.results.workload import Kind

MODEL = Kind("model", inferences=True)
