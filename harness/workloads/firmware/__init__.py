"""A user's own firmware on a board: its console, its verdict and its traps."""
