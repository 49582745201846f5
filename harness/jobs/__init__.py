"""Raw NPU jobs: their file format, and building them from `LayerSpec`s with `build_job`."""
