"""Runs the layering check on a small lawful tree, with one thing changed at a time."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

CHECK = Path(__file__).with_name("check_layering.py")
LAWFUL = {
    "interfaces/plait/error.hpp": "#include <string>\n#include <stdint.h>\n",
    "interfaces/plait/plait.hpp": '#include "plait/error.hpp"\n',
    "interfaces/collective/plan.hpp": '#include <fmt/core.h>\n#include "plait/error.hpp"\n',
    "interfaces/plan_codec.hpp": '#include "interfaces/schemas/planner.capnp.h"\n',
    "interfaces/schemas/bus.capnp": 'using Cxx = import "/capnp/c++.capnp";\n',
    "interfaces/schemas/planner.capnp": 'using Bus = import "bus.capnp";\n',
    "platform/os/memory.hpp": (
        '#include "interfaces/collective/plan.hpp"\n// #include "bus/actor.hpp"\n'
    ),
    "bus/actor.hpp": (
        '#include "platform/os/memory.hpp"\n#include "interfaces/schemas/bus.capnp.h"\n'
    ),
    "components/planner/ring.hpp": '#include "interfaces/schemas/planner.capnp.h"\n',
    "components/planner/ring.cpp": '#include "components/planner/ring.hpp"\n',
    "components/planner/meson.build": "sources = files('ring.cpp')\nalgorithms = library('a')\n",
    "components/dispatcher/planner_client.cpp": '#include "bus/actor.hpp"\n',
    "components/dispatcher/meson.build": (
        "sources = files('planner_client.cpp')  # Not planner_dep, nor ../planner/ring.cpp.\n"
        "dispatcher_lib = library('d', sources, dependencies: [bus_dep, planner_schema_dep])\n"
    ),
    "apps/cli/plan.cpp": '#include "interfaces/plan_codec.hpp"\n#include "bus/actor.hpp"\n',
    "apps/library/wiring.hpp": '#include "components/planner/ring.hpp"\n',
    "apps/library/runtime.cpp": '#include "components/planner/ring.hpp"\n',
}


def check(files):
    with tempfile.TemporaryDirectory() as root:
        for path, text in files.items():
            Path(root, path).parent.mkdir(parents=True, exist_ok=True)
            Path(root, path).write_text(text)
        command = [sys.executable, CHECK, root]
        return subprocess.run(command, capture_output=True, text=True, check=False)


class Layering(unittest.TestCase):
    def assert_refused(self, path, added_line, reason):
        with self.subTest(path=path, line=added_line):
            result = check(LAWFUL | {path: LAWFUL[path] + added_line + "\n"})
            line = LAWFUL[path].count("\n") + 1
            self.assertEqual(result.returncode, 1)
            self.assertRegex(result.stderr, f"(?m)^{path}:{line}: error: .*{reason}")

    def test_accepts_a_lawful_tree(self):
        result = check(LAWFUL)
        self.assertEqual((result.returncode, result.stderr), (0, ""))

    def test_refuses_a_tree_with_no_sources(self):
        self.assertEqual(check({}).returncode, 1)

    def test_refuses_a_later_layer(self):
        for path, included, reason in [
            (
                "interfaces/collective/plan.hpp",
                '"platform/os/memory.hpp"',
                "interfaces may not use platform",
            ),
            ("platform/os/memory.hpp", '"bus/actor.hpp"', "platform may not use bus"),
            ("platform/os/memory.hpp", "<bus/actor.hpp>", "platform may not use bus"),
            ("platform/os/memory.hpp", '"../bus/actor.hpp"', "platform may not use bus"),
            ("bus/actor.hpp", '"components/planner/ring.hpp"', "bus may not use components"),
            ("components/planner/ring.cpp", '"apps/npy/npy.hpp"', "components may not use apps"),
            ("apps/library/runtime.cpp", '"tests/fake.hpp"', "apps may not use tests"),
        ]:
            self.assert_refused(path, f"#  include {included}", reason)

    def test_refuses_an_include_of_another_component(self):
        path = "components/dispatcher/planner_client.cpp"
        for included in ["components/planner/ring.hpp", "../planner/ring.hpp"]:
            self.assert_refused(path, f'#include "{included}"', "may not include another")

    def test_refuses_a_components_header_in_the_command_line(self):
        for included in [
            "components/planner/ring.hpp",
            "../../components/planner/ring.hpp",
            "apps/library/wiring.hpp",
        ]:
            self.assert_refused("apps/cli/plan.cpp", f'#include "{included}"', "ask its actor")

    def test_refuses_a_build_file_that_names_another_component(self):
        for line in [
            "library('x', dependencies: planner_dep)",
            "library('x', link_with: algorithms)",
            "library('x', '../planner/ring.cpp')",
            "get_variable('planner_lib')",
        ]:
            self.assert_refused("components/dispatcher/meson.build", line, "belongs to planner")

    def test_refuses_a_components_schema_in_the_bus(self):
        for included in [
            "interfaces/schemas/planner.capnp.h",
            "schemas/planner.capnp.h",
            "planner.capnp.h",
            "interfaces/plan_codec.hpp",
        ]:
            self.assert_refused("bus/actor.hpp", f'#include "{included}"', "planner.capnp")

    def test_refuses_a_components_schema_behind_that_of_the_bus(self):
        result = check(LAWFUL | {"interfaces/schemas/bus.capnp": 'using import "planner.capnp".P;'})
        self.assertRegex(result.stderr, "bus/actor.hpp:2: error: .*planner.capnp")

    def test_refuses_anything_private_in_a_public_header(self):
        for included in [
            '"interfaces/collective/plan.hpp"',
            '"plan.hpp"',
            "<asio.hpp>",
            "<unistd.h>",
        ]:
            self.assert_refused("interfaces/plait/plait.hpp", f"#include {included}", "public")


if __name__ == "__main__":
    unittest.main()
