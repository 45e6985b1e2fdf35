"""Counts the logs that the installed Meson writes for scripts that report like GoogleTest."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

COUNT = Path(__file__).with_name("count_results.py")
PASS = '<testcase name="a"/>'
FAIL = '<testcase name="b"><failure/></testcase>'
SKIP = '<testcase name="c"><skipped/></testcase><testcase name="DISABLED_d" status="notrun"/>'


def report(cases):
    xml = f'<testsuites><testsuite name="Sizes/Ring">{cases}</testsuite></testsuites>'
    return f"echo '{xml}' > \"${{1#--gtest_output=xml:}}\"\n"


SCRIPTS = {
    "passes": report(PASS * 3),
    "skips": report(PASS + SKIP),
    "fails": report(PASS + FAIL * 2) + "exit 1",
    "leaks": report(PASS * 2) + "exit 23",
    "crashes": r"printf '\033[31m'; kill -KILL $$",
    "hangs": "exec sleep 60",
    "plain": "true",
}


class CountResults(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.root = Path(folder.name)
        lines = ["project('sample')", "sh = find_program('sh')"]
        for name, script in SCRIPTS.items():
            (cls.root / name).write_text(script)
            protocol = "exitcode" if name == "plain" else "gtest"
            lines.append(
                f"test('{name}', sh, args: files('{name}'), protocol: '{protocol}', "
                f"suite: 'all', timeout: {1 if name == 'hangs' else 30})"
            )
        (cls.root / "meson.build").write_text("\n".join(lines))
        subprocess.run(["meson", "setup", "build"], cwd=cls.root, capture_output=True, check=True)

    def count(self, *names):
        options = {"cwd": self.root / "build", "capture_output": True, "text": True}
        meson = subprocess.run(["meson", "test", "--no-rebuild", *names], check=False, **options)
        command = [sys.executable, COUNT.resolve(), "meson-logs", str(meson.returncode)]
        result = subprocess.run(command, check=False, **options)
        return result.stdout + result.stderr, result.returncode

    def test_counts_each_case_and_each_other_test(self):
        self.assertEqual(self.count("passes", "plain"), ("4 passed, 0 failed\n", 0))

    def test_counts_skipped_and_disabled_cases(self):
        self.assertEqual(self.count("skips"), ("1 passed, 0 failed, 2 skipped\n", 0))

    def test_counts_failed_cases_but_not_their_executable_again(self):
        self.assertEqual(self.count("fails"), ("1 passed, 2 failed\n", 1))

    def test_counts_an_executable_that_leaks_crashes_or_hangs_as_failed(self):
        self.assertEqual(self.count("leaks", "crashes", "hangs"), ("2 passed, 3 failed\n", 1))

    def test_counts_the_report_of_pytest_and_a_crash_that_left_none(self):
        path = self.root / "pytest.xml"
        command = [sys.executable, COUNT, path, "1"]
        options = {"capture_output": True, "text": True}
        self.assertEqual(
            subprocess.run(command, check=False, **options).stdout, "0 passed, 1 failed\n"
        )
        cases = PASS * 3 + FAIL * 2 + SKIP
        path.write_text(f"<testsuites><testsuite>{cases}</testsuite></testsuites>")
        self.assertEqual(
            subprocess.run(command, check=False, **options).stdout,
            "3 passed, 2 failed, 2 skipped\n",
        )


if __name__ == "__main__":
    unittest.main()
