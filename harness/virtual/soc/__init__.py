"""The retroSoC Mini around its LP core: memories and registers."""
