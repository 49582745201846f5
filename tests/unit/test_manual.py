"""The manual's links resolve, and the test of its commands can fail."""

import pytest

from testkit.data import ROOT
from testkit.manual import PAGES, Reader, broken_links

PAGE = """\
<!-- test: setup mkdir sub -->
1. A step.

   <!-- test: file sub/a.txt -->
   ```text
   one  two
   ```

<!-- test: append sub/a.txt -->
```text
three
```

<!-- test: run -->
```console
$ cd sub && export WORD=four
$ cat a.txt; \\
    echo $WORD; exit 2    # status 2
one ...
...
four
```

```console
$ false
```
"""


def follow(text, folder):
    (folder / "page.md").write_text(text)
    Reader(folder).follow(folder / "page.md")


def test_every_link_resolves():
    assert {str(page.relative_to(ROOT)): links for page in PAGES if (links := broken_links(page))} == {}


def test_the_readme_lists_every_page():
    index = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in index] == []


def test_a_missing_file_or_heading_is_a_broken_link(tmp_path):
    page = tmp_path / "a.md"
    page.write_text("# `hil run`, twice\n[a](a.md#hil-run-twice) [b](b.md) [c](#c) [d](https://d.example)\n")
    assert broken_links(page) == ["b.md", "#c"]


def test_files_folders_and_variables_last_through_a_page(tmp_path):
    follow(PAGE, tmp_path)
    assert (tmp_path / "work/sub/a.txt").read_text() == "one  two\nthree\n"


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("# status 2", "", "status 2, not 0"),
        ("one ...", "one", "no line 'one'"),
        ("one ...\n...\nfour", "four\nthree", "no line 'three'"),
        ("test: run", "test: rnu", "is not a mark"),
        ("test: run -->", "test: run -->\nSome text.", "is not a mark"),
    ],
)
def test_a_page_that_is_wrong_fails(right, wrong, message, tmp_path):
    with pytest.raises(AssertionError, match=message):
        follow(PAGE.replace(right, wrong), tmp_path)
