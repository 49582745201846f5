"""Boards, rigs and data that the tests and the benchmarks share."""
