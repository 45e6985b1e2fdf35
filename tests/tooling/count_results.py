"""Prints the last line of `./dev test`: `N passed, N failed`, and `N skipped` if any were.

Usage: count_results.py MESON_LOG_DIRECTORY MESON_EXIT_STATUS
       count_results.py PYTEST_JUNIT_FILE PYTEST_EXIT_STATUS

Meson's JSON log says how each executable ended, and its JUnit log holds the GoogleTest cases. Both
are needed: a leak or a race fails an executable after all of its cases have passed.
"""

import json
import re
import sys
from collections import Counter, defaultdict
from pathlib import Path
from xml.etree import ElementTree

OUTCOMES = {"OK": "passed", "EXPECTEDFAIL": "passed", "SKIP": "skipped"}


def outcome_of(case: ElementTree.Element) -> str:
    if case.find("failure") is not None or case.find("error") is not None:
        return "failed"
    if case.find("skipped") is not None or case.get("status") == "notrun":
        return "skipped"
    return "passed"


def read_cases(junit: Path) -> dict[str, Counter[str]]:
    """The outcomes of the GoogleTest cases, by the name of their Meson test."""
    # Meson copies the tests' output into the log, with characters that XML forbids.
    text = re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f]", "", junit.read_text("utf-8", "replace"))
    cases: dict[str, Counter[str]] = defaultdict(Counter)
    for suite in ElementTree.fromstring(text).iter("testsuite"):
        if name := re.fullmatch(r"[^.]+\.(.+)\.[^.]+", suite.get("name", "")):  # project.test.suite
            cases[name[1]].update(map(outcome_of, suite.iter("testcase")))
    return cases


def count(log: Path) -> Counter[str]:
    junit = log.with_suffix(".junit.xml")
    cases = read_cases(junit) if junit.exists() else {}
    total: Counter[str] = sum(cases.values(), Counter())
    for line in log.read_text("utf-8").splitlines():
        run = json.loads(line)
        outcome = OUTCOMES.get(run["result"], "failed")
        own_cases = cases.get(run["name"], Counter())
        if outcome == "failed":
            total[outcome] += not own_cases["failed"]
        elif not own_cases and "Running 0 tests from 0 test suites" not in run["stdout"]:
            total[outcome] += 1
    return total


def count_all(logs: Path) -> Counter[str]:
    if logs.is_file():
        return Counter(map(outcome_of, ElementTree.parse(logs).iter("testcase")))
    return sum(map(count, logs.glob("testlog*.json")), Counter())


def main() -> int:
    total, status = count_all(Path(sys.argv[1])), int(sys.argv[2])
    if status != 0 or total.total() == 0:  # A misspelt name must not look like success.
        total["failed"] = max(total["failed"], 1)
    skipped = f", {total['skipped']} skipped" if total["skipped"] else ""
    print(f"{total['passed']} passed, {total['failed']} failed{skipped}")
    return 1 if total["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
