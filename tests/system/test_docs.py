"""The commands that the manual marks do what it says. docs/development.md describes the marks."""

import pytest

from testkit.manual import PAGES, Reader, steps_of


@pytest.mark.parametrize("page", [page for page in PAGES if steps_of(page)], ids=lambda page: page.stem)
def test_a_reader_can_follow(page, tmp_path):
    Reader(tmp_path).follow(page)
