"""Unity's lines here have the forms that version 2.7 prints."""

import pytest

from harness.errors import InputError
from harness.workloads.firmware.console import SEARCHED_CHARACTERS, Transcript, compile_pattern
from harness.workloads.firmware.unity import UnityReader


def cases_of(*lines):
    reader = UnityReader()
    return [(case.name, str(case.verdict)) for line in lines if (case := reader.read(line))]


@pytest.mark.parametrize(
    "line, case",
    [
        ("a.c:6:test_a:PASS", ("test_a", "pass")),
        ("C:\\src\\a.c:6:test_a(1, 2):\x1b[42mPASS\x1b[0m (3 ms)", ("test_a(1, 2)", "pass")),
        ("a.c:5:test_b:FAIL: Expected 1 Was 2:a:PASS", ("test_b", "fail")),
        ("a.c:5:test_c:IGNORE", ("test_c", "not run")),
        ("TEST(group, one) PASS", ("TEST(group, one)", "pass")),
        ("TEST(group, two)a.c:9::FAIL: no", ("TEST(group, two)", "fail")),
        ("..a.c:9:TEST(group, two):FAIL: no", ("TEST(group, two)", "fail")),
        ("IGNORE_TEST(group, three)", ("TEST(group, three)", "not run")),
        ("a.c:5:test_a:INFO: state:FAIL is next", None),
        ("12:30:01:selftest:PASSED", None),
        ("PASS", None),
    ],
)
def test_a_line_of_unity(line, case):
    assert cases_of(line) == [case] * bool(case)


@pytest.mark.parametrize(
    "lines, verdicts",
    [
        (["a.c:1:a:PASS", "1 Tests 0 Failures 0 Ignored"], ["pass"]),
        (["a.c:1:a:PASS", "a.c:2:b:FAxL", "2 Tests 1 Failures 0 Ignored"], ["pass", "fail"]),
        (["0 Tests 0 Failures 0 Ignored"], ["fail"]),
        (["a.c:1:a:IGNORE", "1 Tests 0 Failures 1 Ignored"], ["not run", "fail"]),
        (["a.c:1:a:PASS", "a.c:1:a:PASS", "1 Tests 0 Failures 0 Ignored"], ["pass", "pass", "fail"]),
        (["...", "3 Tests 0 Failures 0 Ignored"], ["pass"]),
    ],
)
def test_the_summary_is_held_against_the_lines(lines, verdicts):
    assert [verdict for _, verdict in cases_of(*lines)] == verdicts


def test_half_a_line_does_not_match_while_more_may_come(tmp_path):
    transcript, pattern = Transcript(tmp_path / "log"), compile_pattern(r"^errors: 1$")
    transcript.add(b"errors: 1")
    assert not transcript.search(pattern, settled=False)
    transcript.add(b"0\r\nerrors: 1\r\n")
    assert transcript.search(pattern, settled=False).start() == len("errors: 10\n")
    assert not transcript.search(pattern, settled=True)


def test_text_is_found_across_reads_after_much_else_and_all_of_it_is_logged(tmp_path):
    transcript, parts = (
        Transcript(tmp_path / "log"),
        [b"\xff" * SEARCHED_CHARACTERS] * 3 + [b"5 \xc2", b"\xb5s\r\n"],
    )
    for part in parts:
        transcript.add(part)
    assert transcript.search(compile_pattern(r"5 µs\r\n"), settled=False)
    assert transcript.log.read_bytes() == b"".join(parts)


@pytest.mark.parametrize("pattern", ["", "OK|", ".*", "(", b"OK"])
def test_a_pattern_that_is_wrong_or_cannot_fail_is_refused(pattern):
    with pytest.raises(InputError):
        compile_pattern(pattern)
