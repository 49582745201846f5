"""The pytest plug-in. It does nothing until a test asks for the `board` fixture."""

pytest_plugins = [
    "harness.plugin.options",
    "harness.plugin.collection",
    "harness.plugin.fixtures",
    "harness.plugin.outcomes",
    "harness.plugin.assertions",
    "harness.plugin.reporting",
    "harness.plugin.workers",
]
