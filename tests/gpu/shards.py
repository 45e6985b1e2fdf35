"""Runs the cases of GoogleTest programs in many processes. A crash costs only its own case."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from step import Command, Step

OUTCOMES = {"OK": "passed", "FAILED": "failed", "SKIPPED": "skipped"}
BEGUN = re.compile(r"\[ RUN +\] (\S+)")
ENDED = re.compile(r"\[ +(OK|FAILED|SKIPPED) +\] ([^\s,]+).* \(\d+ ms\)")


@dataclass(frozen=True)
class Shard:
    program: Path
    cases: list[str]


def cases_of(step: Step, program: Path, match: str) -> list[str]:
    ending = step.run([program, "--gtest_list_tests"])
    if ending.status != 0:
        step.count("failed", f"{program.name} cannot list its cases: {ending}")
        return []
    cases, suite = [], ""
    for indent, name in re.findall(r"^(  )?([\w/.]+)(?:  #.*)?$", ending.output, re.MULTILINE):
        if indent:
            cases.append(suite + name)
        else:
            suite = name
    return [case for case in cases if match in case and "DISABLED_" not in case]


def deal(program: Path, cases: list[str], hands: int) -> list[Shard]:
    return [Shard(program, cases[hand::hands]) for hand in range(min(hands, len(cases)))]


def run_shard(step: Step, shard: Shard, wrapper: Command) -> None:
    left = shard.cases
    while left:
        chosen = "--gtest_filter=" + ":".join(left)
        ending = step.run([*wrapper, shard.program, "--gtest_color=no", chosen])
        ended = {
            case: OUTCOMES[word] for word, case in ENDED.findall(ending.output) if case in left
        }
        for case, outcome in ended.items():
            step.count(outcome, case if outcome == "failed" else "")
        left = [case for case in left if case not in ended]
        cut_short = [case for case in BEGUN.findall(ending.output) if case in left]
        for case in cut_short:
            step.count("failed", f"{case}: {ending}")
            left.remove(case)
        if left and (step.is_over() or not cut_short):
            step.count("failed", f"{len(left)} not run, from {left[0]}: {ending}", len(left))
            return
        if ending.status != 0 and not cut_short and "failed" not in ended.values():
            step.count("failed", f"the process that ran {shard.cases[-1]}: {ending}")


def run_shards(step: Step, shards: Sequence[Shard], jobs: int, wrapper: Command = ()) -> None:
    with ThreadPoolExecutor(jobs) as pool:
        try:
            list(pool.map(lambda shard: run_shard(step, shard, wrapper), shards))
        except BaseException:
            step.stop()
            raise
