"""Whether a package computes a model, with TensorFlow Lite Micro as the reference."""
