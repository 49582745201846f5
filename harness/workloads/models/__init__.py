"""Models: their packages, their plans on a board, and the judging of every layer."""
