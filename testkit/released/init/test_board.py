"""The board tests that ship with npu-hil. Add your own with the `board` fixture."""

from harness.suite.tests import *  # noqa: F403
