"""The race's standings and ./dev figures, on made-up samples and benchmarks."""

import contextlib
import dataclasses
import io
import json
import os
import shutil
import signal
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT / "apps/benchmarks"))

import figure_pages  # noqa: E402
import figures  # noqa: E402
import race_report  # noqa: E402
import standings  # noqa: E402
import tables  # noqa: E402
from figure_parts import PARTS, Part  # noqa: E402

NEAR, FAR = (40.0, 42.0), (170.0, 190.0)


def one_round(hops, plait_us, mpi_us, collective="all_reduce"):
    """The MPI has two configurations, and each is its best at one of the two sizes."""
    times = {
        16: [("Plait", plait_us), ("MPI", mpi_us), ("MPI", 10 * mpi_us)],
        1024: [("Plait", plait_us), ("MPI", 40 * mpi_us), ("MPI", 4 * mpi_us)],
    }
    return [
        standings.Sample(collective, library, configuration, size, time_us, hops)
        for size, runs in times.items()
        for configuration, (library, time_us) in enumerate(runs)
    ]


class Race(unittest.TestCase):
    def test_compares_only_samples_at_one_distance_despite_an_outlier(self):
        samples = one_round(FAR, 3.0, 3.0) * 2 + one_round(NEAR, 1.0, 2.0) * 2
        samples += one_round((40.0, 180.0), 99.0, 1.0) * 5 + one_round((9000.0, 9000.0), 9.0, 1.0)
        near, far = standings.standings(samples, rounds=2)
        self.assertEqual((near.distance, far.distance), ("cores 40 ns apart", "cores 170 ns apart"))
        self.assertEqual([cell.ratio for cell in near.results], [2, 8])
        self.assertEqual([cell.ratio for cell in far.results], [1, 4])
        self.assertAlmostEqual(near.geometric_mean, 4)

    def test_has_a_table_for_the_rarer_distance_from_seven_samples(self):
        near, far = one_round(NEAR, 1.0, 2.0), one_round(FAR, 3.0, 3.0)
        self.assertEqual(len(standings.standings(near * 15 + far * 6, rounds=21)), 1)
        self.assertEqual(len(standings.standings(near * 14 + far * 7, rounds=21)), 2)

    def test_has_no_standings_if_the_libraries_never_met(self):
        samples = [
            dataclasses.replace(sample, hops_ns=FAR) if sample.library == "MPI" else sample
            for sample in one_round(NEAR, 1.0, 2.0)
        ]
        self.assertEqual(standings.standings(samples, rounds=1), [])

    def test_repeats_only_the_heats_that_a_common_distance_lacks(self):
        samples = one_round(NEAR, 1.0, 2.0) * 5 + one_round(FAR, 1.0, 2.0)
        self.assertEqual(standings.short_heats(samples, rounds=5), set())
        self.assertEqual(standings.short_heats(samples[1:], rounds=5), {("all_reduce", 0)})
        samples += one_round(FAR, 1.0, 2.0)
        self.assertEqual(len(standings.short_heats(samples, rounds=5)), 3)
        self.assertEqual(standings.short_heats(samples[:-1], rounds=5), {("all_reduce", 2)})

    def test_prints_all_cells_with_their_mean_and_the_lowest(self):
        samples = one_round(NEAR, 1.0, 2.0) + one_round(NEAR, 1.0, 0.5, "broadcast")
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            race_report.print_standings(*standings.standings(samples, 1), "here", ["Plait", "MPI"])
        _, cells = tables.tables_in(printed.getvalue())
        self.assertRegex(
            cells.caption, r"40 ns.* 4 cells is \*\*2.00.*0.50\*\* \(broadcast of 16 B"
        )
        self.assertEqual(cells.rows[1], ["1 KiB", "1.00 (8.00)", "1.00 (2.00)"])


BENCHMARK = """
import os, pathlib, signal, sys
sys.path.insert(0, sys.argv[1])
from tables import print_headline, print_table, ratio
name, rounds, orders = sys.argv[2], int(sys.argv[3]), pathlib.Path(sys.argv[4])
order = orders.read_text() if orders.exists() else "1.5"
if order == "interrupt":
    os.kill(os.getppid(), signal.SIGTERM)
    signal.pause()
print("a peer's chatter", os.environ.get("PLAIT_ALGO"))
print_table("Times", ["name", "rounds", "ratio"], [[name, rounds, ratio(float(order))]])
print_headline(name, "a peer", float(order))
"""


class Figures(unittest.TestCase):
    def setUp(self):
        self.root = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.root)
        self.addCleanup(signal.signal, signal.SIGTERM, signal.SIG_DFL)
        self.page, self.readme = self.root / figure_pages.PAGE, self.root / "README.md"
        self.page.parent.mkdir()
        marked = "Prose.\n<!-- figures: {} -->\nold\n<!-- end of figures -->\n".format
        self.page.write_text("".join(map(marked, ("machine", "one", "two"))))
        self.readme.write_text(marked("headlines"))
        (self.root / "benchmark.py").write_text(BENCHMARK)
        (self.root / "build.ninja").touch()
        (self.root / "meson-info").mkdir()
        self.use_compiler("12")

    def use_compiler(self, version):
        compilers = {"host": {"cpp": {"id": "gcc", "version": version}}}
        (self.root / "meson-info/intro-compilers.json").write_text(json.dumps(compilers))

    def run_figures(self, *words, **orders):
        for name, order in orders.items():
            (self.root / name).write_text(order)

        def part(name):
            command = "{python} {build}benchmark.py {benchmarks} %s {rounds} {build}%s"
            command = command.replace("{build}", f"{self.root}/")
            return Part(name, 1, tuple(command % (row, name) for row in (name, "more")), rounds=5)

        arguments = ["figures", "--root", str(self.root), "--build", str(self.root), *words]
        with (
            mock.patch.object(sys, "argv", arguments),
            mock.patch.dict(os.environ, PLAIT_ALGO="ring"),
            contextlib.redirect_stderr(io.StringIO()),
        ):
            return figures.main((part("one"), part("two")))

    def blocks(self):
        return figure_pages.blocks_of(self.page.read_text())

    def test_writes_tables_and_headlines_and_keeps_the_prose(self):
        self.assertEqual(self.run_figures(two="12.3"), 0)
        self.assertIn("| one | 5 | **1.50** |\n| more | 5 | **1.50** |\n", self.blocks()["one"])
        self.assertIn("gcc 12", self.blocks()["machine"])
        self.assertEqual(self.page.read_text().count("Prose."), 3)
        self.assertNotIn("chatter", self.page.read_text())
        self.assertIn("chatter None", (self.root / "build/figures/one.log").read_text())
        self.assertIn(f"| two | a peer | 12{tables.TIMES} |", self.readme.read_text())

    def test_goes_on_after_a_failure_and_resumes_with_what_is_left(self):
        self.run_figures()
        self.assertEqual(self.run_figures(one="no number", two="2"), 1)
        self.assertIn("**1.50**", self.blocks()["one"])
        self.assertEqual(self.run_figures("--resume", one="3", two="4"), 0)
        self.assertIn("**3.00**", self.blocks()["one"])
        self.assertIn("**2.00**", self.blocks()["two"])

    def test_keeps_what_it_has_when_interrupted(self):
        self.assertEqual(self.run_figures(two="interrupt"), 130)
        self.assertEqual(self.run_figures("--resume", one="3", two="4"), 0)
        self.assertIn("**1.50**", self.blocks()["one"])
        self.assertIn("**4.00**", self.blocks()["two"])

    def test_never_mixes_two_machines(self):
        self.run_figures()
        self.use_compiler("13")
        self.run_figures("two")
        self.assertEqual(self.blocks()["one"], figure_pages.UNMEASURED)
        self.assertNotIn("| one |", self.readme.read_text())

    def test_a_trial_leaves_the_pages_and_finishes_no_part(self):
        before = self.page.read_text(), self.readme.read_text()
        self.assertEqual(self.run_figures("--trial"), 0)
        self.assertEqual((self.page.read_text(), self.readme.read_text()), before)
        copy = self.root / "build/figures/trial" / figure_pages.PAGE
        self.assertIn("| one | 1 |", copy.read_text())
        self.run_figures("--resume")
        self.assertIn("| one | 5 |", self.blocks()["one"])


class Manual(unittest.TestCase):
    def test_has_a_place_for_each_part_and_a_readme_that_agrees(self):
        page = (ROOT / figure_pages.PAGE).read_text(encoding="utf-8")
        self.assertEqual([*figure_pages.blocks_of(page)], ["machine", *(p.name for p in PARTS)])
        readme = figure_pages.blocks_of((ROOT / "README.md").read_text(encoding="utf-8"))
        self.assertEqual(readme["headlines"], figure_pages.headlines_of(page))


if __name__ == "__main__":
    unittest.main()
