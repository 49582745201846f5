"""The output of the Unity test framework and of its fixture extension, as cases."""

import re

from harness.results.records import Case, Verdict

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_RESULT = re.compile(
    r":(?P<line>\d+):(?P<name>.*?):(?P<word>PASS|FAIL|IGNORE|INFO)\b(?::\s*(?P<message>.*))?"
)
# With -v, a fixture's test gives its name before it runs, and none with its result.
_FIXTURE = re.compile(r"(?P<ignored>IGNORE_)?TEST\(\w+, \w+\)")
_SUMMARY = re.compile(r"(\d{1,9}) Tests (\d{1,9}) Failures (\d{1,9}) Ignored")
_VERDICTS = {"PASS": Verdict.PASS, "FAIL": Verdict.FAIL, "IGNORE": Verdict.NOT_RUN}


class UnityReader:
    """A suite's summary has the last word on failures, as a line may be lost or in another format."""

    def __init__(self) -> None:
        self.summaries = 0
        self._verdicts: list[Verdict] = []  # since the last summary
        self._fixture_test = ""

    @property
    def mid_suite(self) -> bool:
        return bool(self._verdicts or self._fixture_test)

    def read(self, line: str) -> Case | None:
        line = _COLOUR.sub("", line).rstrip()
        if case := self._test(line):
            self._verdicts.append(case.verdict)
            self._fixture_test = ""
            return case
        summary = _SUMMARY.search(line)
        return self._summary(summary[0], *map(int, summary.groups())) if summary else None

    def _test(self, line: str) -> Case | None:
        if fixture := _FIXTURE.match(line):
            self._fixture_test, line = fixture[0], line[fixture.end() :]
            if fixture["ignored"]:
                return Case(name=fixture[0].removeprefix("IGNORE_"), verdict=Verdict.NOT_RUN)
        if found := _RESULT.search(line):
            if found["word"] == "INFO":
                return None
            verdict, place = _VERDICTS[found["word"]], f"{line[: found.start()].lstrip('.!')}:{found['line']}"
            problems = [] if verdict is Verdict.PASS else [f"{place}: {found['message'] or found['word']}"]
            return Case(name=found["name"] or self._fixture_test or place, verdict=verdict, problems=problems)
        if self._fixture_test and re.fullmatch(r" PASS( \(\d+ ms\))?", line):
            return Case(name=self._fixture_test, verdict=Verdict.PASS)
        return None

    def _summary(self, text: str, tests: int, failures: int, ignored: int) -> Case | None:
        seen, self._verdicts, self._fixture_test = self._verdicts, [], ""
        self.summaries += 1
        if failures > seen.count(Verdict.FAIL):
            problem = f"{text}, but {seen.count(Verdict.FAIL)} failures were printed"
        elif tests <= ignored:
            problem = f"{text}: no test ran"
        elif len(seen) > tests:
            problem = f"{text}, but {len(seen)} results were printed: the firmware may have restarted"
        else:
            return Case(name=text, verdict=Verdict.PASS) if len(seen) < tests and not failures else None
        return Case(name="Unity's summary", verdict=Verdict.FAIL, problems=[problem])
