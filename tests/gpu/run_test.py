"""The runner, in a pack whose programs are scripts that pass, fail, crash and hang on demand."""

import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]

PLAIT = """
case $1 in
  info) echo '{"cuda": CARD}' ;;
  check) printf 'ok     one\\nFAILED two\\n       why\\n1 passed, 1 failed\\n'; exit 1 ;;
esac
"""
CARD = '{"card": "A card", "capability": "sm_90", "driver": "13.0"}'
GOOGLE_TEST = """
if [ "$1" = --gtest_list_tests ]; then
  printf 'Running main() from gtest_main.cc\\nAll/Suite.\\n'
  for name in NAMES; do echo "  $name/0  # GetParam() = 1"; done
  exit
fi
status=0
for case in $(echo "${2#*=}" | tr : ' '); do
  echo "[ RUN      ] $case"
  case $case in
    *Fails*) echo "[  FAILED  ] $case, where GetParam() = 1 (0 ms)"; status=1 ;;
    *Skips*) echo "[  SKIPPED ] $case (0 ms)" ;;
    *Crashes*) kill -KILL $$ ;;
    *Hangs*) sleep 600 ;;
    *) echo "[       OK ] $case (0 ms)" ;;
  esac
done
exit $status
"""
#: It finds a fault in cases that pass, and says so by its exit code.
SANITIZER = """
while [ "${1#/}" = "$1" ]; do shift; done
"$@"
case $* in *Races*) exit 99 ;; esac
"""


def run(names, *arguments, card=CARD):
    with tempfile.TemporaryDirectory() as folder:
        for part in ("gpu", "tooling"):
            shutil.copytree(TESTS / part, Path(folder, "tests", part))
        Path(folder, "bin").mkdir()
        for name, text in {
            "plait": PLAIT.replace("CARD", card),
            "cuda_test": GOOGLE_TEST.replace("NAMES", names),
            "compute-sanitizer": SANITIZER,
        }.items():
            Path(folder, "bin", name).write_text("#!/bin/sh" + text)
            Path(folder, "bin", name).chmod(0o755)
        command = [sys.executable, Path(folder, "tests/gpu/run.py"), *arguments]
        ending = subprocess.run(command, capture_output=True, text=True, check=False)
        return ending.returncode, ending.stdout.splitlines() or [ending.stderr]


class Runner(unittest.TestCase):
    def test_each_case_runs_once_in_some_shard(self):
        status, lines = run("A B Skips C D", "cpp", "--jobs=3")
        self.assertEqual((status, lines[-1]), (0, "4 passed, 0 failed, 1 skipped"))

    def test_a_crash_costs_only_its_own_case_and_later_steps_run(self):
        status, lines = run("A Crashes Fails B", "cpp", "check", "--jobs=1")
        self.assertEqual((status, lines[-1]), (1, "3 passed, 3 failed"))
        self.assertIn("failed: All/Suite.Crashes/0: signal 9", lines)

    def test_the_time_limit_fails_what_has_not_ended(self):
        status, lines = run("Hangs A", "cpp", "--jobs=1", "--time-limit=1")
        self.assertEqual(status, 1)
        self.assertRegex(lines[-1], "^0 passed, [12] failed")

    def test_a_finding_of_the_sanitizer_fails_a_case_that_passes(self):
        status, lines = run("A Races", "racecheck", "--match=Suite")
        self.assertEqual(status, 1)
        self.assertIn("failed: the process that ran All/Suite.Races/0: exit code 99", lines)

    def test_to_run_nothing_is_a_failure(self):
        for arguments in (["cpp"], ["cpp", "--match=misspelt"]):
            status, lines = run("", *arguments)
            self.assertEqual((status, lines[-1]), (1, "0 passed, 1 failed"))

    def test_with_no_card_it_says_why(self):
        status, lines = run("A", card='{"unusable": "no driver"}')
        self.assertEqual((status, lines[-1]), (1, "0 passed, 1 failed"))
        self.assertRegex(lines[0], "need a GPU.*no driver")


if __name__ == "__main__":
    unittest.main()
