"""Fails the build when a file uses something that its layer may not.

Usage: check_layering.py ROOT [STAMP DEPFILE]
"""

import os
import posixpath
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

# Each may use only those before it. The tests may use anything, so they are not read.
LAYERS = ("interfaces", "platform", "bus", "components", "apps", "tests")
SUFFIXES = {".c", ".cc", ".cpp", ".h", ".hpp", ".inc", ".capnp"}
PUBLIC = "interfaces/plait/"
COMMAND_LINE = "apps/cli/"
SCHEMAS = "interfaces/schemas/"
BUS_SCHEMAS = (SCHEMAS + "bus.capnp", SCHEMAS + "recording.capnp")

INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)[">]', re.MULTILINE)
IMPORT = re.compile(r'^[^#\n]*\bimport\s+"/?([^"]+)"', re.MULTILINE)
STANDARD_HEADER = re.compile(
    r"[a-z_]+|(assert|ctype|errno|fenv|float|inttypes|limits|locale|math|signal|string|time"
    r"|std(align|arg|atomic|bool|def|int|io|lib)|uchar|wchar|wctype)\.h"
)
MESON_TOKEN = re.compile(r"#[^\n]*|'''.*?'''|'(?:\\.|[^'\\])*'|\w+", re.DOTALL)
MESON_ASSIGNMENT = re.compile(r"^\s*(\w+)\s*=(?!=)", re.MULTILINE)


@dataclass(frozen=True)
class Include:
    line: int
    written: str
    path: str | None  # From the root; None for a file that is not the project's.


def line_of(match: re.Match[str]) -> int:
    return match.string.count("\n", 0, match.start()) + 1


def layer_of(path: str) -> str:
    return path.partition("/")[0]


def component_of(path: str) -> str | None:
    parts = path.split("/")
    return parts[1] if parts[0] == "components" and len(parts) > 2 else None


class Tree:
    """The sources and the components' build files, by their paths from the root."""

    def __init__(self, root: Path) -> None:
        self.folders = [root / layer for layer in LAYERS[:-1] if (root / layer).is_dir()]
        self.texts: dict[str, str] = {}
        for file in sorted(entry for folder in self.folders for entry in folder.rglob("[!.]*")):
            path = file.relative_to(root).as_posix()
            if file.is_dir():
                self.folders.append(file)
            elif file.suffix in SUFFIXES or (file.name == "meson.build" and component_of(path)):
                self.texts[path] = file.read_text("utf-8", "replace")

    def includes(self, path: str) -> Iterator[Include]:
        pattern = IMPORT if path.endswith(".capnp") else INCLUDE
        for match in pattern.finditer(self.texts.get(path, "")):
            yield Include(line_of(match), match[1], self.resolve(path, match[1]))

    def resolve(self, includer: str, written: str) -> str | None:
        """Searches as the compiler does. A generated header stands for its schema."""
        name = written.removesuffix(".h") if written.endswith(".capnp.h") else written
        candidates = [
            posixpath.normpath(posixpath.join(folder, name))
            for folder in (posixpath.dirname(includer), "", "interfaces", SCHEMAS)
        ]
        for candidate in candidates:
            if candidate in self.texts:
                return candidate
        # Not read, or generated: its folder still tells its layer.
        if name.startswith("plait/"):
            return candidates[2]
        guess = candidates[0] if name.startswith("../") else candidates[1]
        return guess if "/" in guess and layer_of(guess) in LAYERS else None

    def behind(
        self, path: str, is_wanted: Callable[[str], bool], within: str, seen: set[str]
    ) -> str | None:
        """A wanted file that `path` is, or brings in through files outside the folder `within`."""
        if path.startswith(within) or path in seen:
            return None
        if is_wanted(path):
            return path
        seen.add(path)
        for include in self.includes(path):
            if include.path and (found := self.behind(include.path, is_wanted, within, seen)):
                return found
        return None


def is_component_schema(path: str) -> bool:
    return path.startswith(SCHEMAS) and path not in BUS_SCHEMAS


def is_in_component(path: str) -> bool:
    return component_of(path) is not None


def objection(tree: Tree, path: str, include: Include) -> str | None:
    target = include.path
    if path.startswith(PUBLIC):
        if target.startswith(PUBLIC) if target else STANDARD_HEADER.fullmatch(include.written):
            return None
        return "a public header may include only the standard library and other public headers"
    if target is None:
        return None
    if LAYERS.index(layer_of(target)) > LAYERS.index(layer_of(path)):
        return f"{layer_of(path)} may not use {layer_of(target)}; the order is {' < '.join(LAYERS)}"
    if layer_of(path) == "components" and component_of(target) not in (None, component_of(path)):
        return "a component may not include another; send it a message over the bus"
    if layer_of(path) == "bus" and (
        schema := tree.behind(target, is_component_schema, "bus/", set())
    ):
        return f"the bus may not know a component's schema ({schema})"
    if path.startswith(COMMAND_LINE) and (
        header := tree.behind(target, is_in_component, COMMAND_LINE, set())
    ):
        return f"the command line may not use a component's own header ({header}); ask its actor"
    return None


def check_includes(tree: Tree) -> Iterator[str]:
    for path in tree.texts:
        for include in tree.includes(path):
            if reason := objection(tree, path, include):
                yield f'{path}:{include.line}: error: includes "{include.written}": {reason}'


def check_build_files(tree: Tree) -> Iterator[str]:
    """Finds another component's folder in a string, or one of its variables anywhere."""
    build_files = {path: text for path, text in tree.texts.items() if path.endswith("meson.build")}
    components = {name for path in tree.texts if (name := component_of(path))}
    names = {name: {name, f"{name}_dep", f"{name}_lib"} for name in components}
    variables: dict[str | None, set[str]] = {name: set() for name in components}
    for path, text in build_files.items():
        variables[component_of(path)].update(MESON_ASSIGNMENT.findall(text))

    for path, text in build_files.items():
        own = component_of(path)
        for token in MESON_TOKEN.finditer(text):
            is_string = token[0].startswith("'")
            words = set(token[0].strip("'").split("/")) if is_string else {token[0]}
            for other in sorted(components - {own}):
                theirs = names[other] if is_string else names[other] | variables[other]
                if words & (theirs - variables[own]) and not token[0].startswith("#"):
                    yield (
                        f"{path}:{line_of(token)}: error: {token[0]} belongs to {other}: "
                        "a component may not link another; apps/library wires them together"
                    )


def main() -> int:
    root, *outputs = map(Path, sys.argv[1:])
    tree = Tree(root)
    errors = [*check_includes(tree), *check_build_files(tree)]
    if not tree.texts:
        errors.append(f"{root}: error: no sources found")
    if errors:
        print(*errors, sep="\n", file=sys.stderr)
        return 1
    if outputs:
        # The folders are inputs too, so that a new file runs the check again.
        stamp, depfile = outputs
        inputs = [*tree.folders, *(root / path for path in tree.texts)]
        escaped = (os.path.relpath(path).replace(" ", "\\ ") for path in inputs)
        depfile.write_text(f"{stamp}: {' '.join(escaped)}\n")
        stamp.touch()
    return 0


if __name__ == "__main__":
    sys.exit(main())
