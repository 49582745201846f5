"""Users' files as tensors and labels."""
