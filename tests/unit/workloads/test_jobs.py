import json
from dataclasses import replace

import pytest

from harness.errors import InputError
from harness.jobs import raw as jobs
from harness.jobs.raw import Segment, read_descriptor_jobs, read_jobs, write_jobs
from testkit.data import measurements_file

LINE = {
    "name": "a",
    "memory": [{"address": 64, "hex": "01ff"}],
    "job_base": 64,
    "job_count": 1,
    "result_code": 1,
    "expect": [],
}


def line(**changes):
    return json.dumps(LINE | changes)


def test_only_a_line_that_needs_it_is_written_in_the_newer_format(tmp_path):
    path, starved = tmp_path / "jobs.jsonl", {"kind": "starve", "cycle": 9, "timeout": 4}
    path.write_text("\n".join([line(), line(disturbance=starved), line(power_cycle=True)]))
    write_jobs(path, jobs := list(read_jobs(path)))
    written = [json.loads(text) for text in path.read_text().splitlines()]
    assert ([one["format"] for one in written], written[1]["disturbance"]) == ([1, 2, 2], starved)
    assert list(read_jobs(path)) == jobs


@pytest.mark.parametrize(("name", "count"), [("vectors", 137), ("deviations", 14)])
def test_measured_jobs_are_written_back_as_they_were(tmp_path, name, count):
    source, copy = measurements_file(f"{name}.jsonl"), tmp_path / "new" / "copy.jsonl"
    write_jobs(copy, read_jobs(source))
    originals, copies = ([*map(json.loads, path.read_text().splitlines())] for path in (source, copy))
    assert len(copies) == count
    for original, copied in zip(originals, copies, strict=True):
        assert copied.pop("format") == 1
        assert len(copied) == 11
        assert copied.items() <= original.items()


def test_absent_fault_fields_stay_absent(tmp_path):
    path = tmp_path / "j.jsonl"
    path.write_text(f"\ufeff{line()}\r\n\r\n")
    (job,) = read_jobs(path)
    assert (job.memory, job.fault_code, job.fault_info) == ((Segment(64, b"\x01\xff"),), None, None)
    write_jobs(path, [replace(job, fault_info=0)])
    assert json.loads(path.read_text()) == LINE | {"format": 1, "fault_info": 0}


def test_an_interrupted_write_keeps_the_old_file(tmp_path):
    path = tmp_path / "j.jsonl"
    path.write_text(f"{line()}\nbroken")
    with pytest.raises(InputError):
        write_jobs(path, read_jobs(path))
    assert [file.read_text() for file in tmp_path.iterdir()] == [f"{line()}\nbroken"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (line()[:-5], "not one whole JSON object"),
        ("[1]", "one JSON object"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
        (line(disturbance={"kind": "abrt", "cycle": 1}), "did you mean 'abort'"),
        (line(disturbance={"kind": "abort"}), "'cycle' is missing"),
        (line(disturbance={"kind": "starve", "cycle": 1}), "needs a disturbance.timeout"),
        (line(disturbance={"kind": "starve", "cycle": 1, "timeout": 72_000_000}), "from 1 to 1,000,000"),
        (line(disturbanse={}), "did you mean 'disturbance'"),
        (line(power_cycle="yes"), "true or false"),
        (line(format=3), "format 3 is newer"),
        (line(fault_adress=4), "did you mean 'fault_address'"),
        (line().replace("expect", "expected"), "'expect' is missing"),
        (line()[:-1] + ', "expect": []}', "'expect' appears twice"),
        (line(job_base=-1), "job_base must be a whole number"),
        (line(result_code=True), "result_code must be a whole number"),
        (line(expect=[{"address": 0, "hex": "abc"}]), r"expect\[0\].hex"),
        (line(memory=[{"address": 2**32 - 1, "hex": "0000"}]), "address space"),
    ],
)
def test_a_bad_line_is_named(tmp_path, text, cause):
    path = tmp_path / "j.jsonl"
    path.write_text(f"{line()}\n{text}\n")
    with pytest.raises(InputError, match=f"j.jsonl, line 2: .*{cause}"):
        list(read_jobs(path))


def test_empty_files_and_overlong_lines_are_refused(tmp_path, monkeypatch):
    path = tmp_path / "j.jsonl"
    path.write_text("\n")
    with pytest.raises(InputError, match="holds no jobs"):
        list(read_jobs(path))
    monkeypatch.setattr(jobs, "MAX_LINE_CHARACTERS", 50)
    path.write_text(line())
    with pytest.raises(InputError, match="limit of 50"):
        list(read_jobs(path))


def test_descriptors_come_from_any_of_the_three_forms(tmp_path):
    words = list(range(32))
    table = b"".join(word.to_bytes(4, "little") for word in words * 2)
    memory = [{"address": 60, "hex": "ff" * 104}, {"address": 164, "hex": table[100:].hex() + "ff"}]
    memory.append({"address": 64, "hex": table[:100].hex()})
    lines = [line(descriptor=words), line(descriptors=[words] * 3), line(memory=memory, job_count=2), line()]
    path = tmp_path / "j.jsonl"
    path.write_text("\n".join(lines))
    found = read_descriptor_jobs(path)
    assert [next(found) for _ in range(3)] == [("a", [tuple(words)] * count) for count in (1, 3, 2)]
    with pytest.raises(InputError, match="line 4: memory lacks the descriptor bytes at 0x00000042"):
        next(found)


def test_a_name_may_be_that_of_any_file_but_steers_no_terminal(tmp_path):
    (path := tmp_path / "j.jsonl").write_text(line(name="Screenshot 1\u202fPM\u2028\x1b[2J.png"))
    write_jobs(path, list(read_jobs(path)))
    assert [job.name for job in read_jobs(path)] == ["Screenshot 1\u202fPM\u2028?[2J.png"]
