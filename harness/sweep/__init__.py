"""Characterizing a board: sweeps of its settings, and what an inference costs."""
