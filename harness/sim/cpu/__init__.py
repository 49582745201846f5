"""The LP core: a RISC-V hart with a cycle model."""
