"""Says in a sentence why the arguments of a native function fit none of its signatures."""

import ast
import difflib
import inspect
import numbers
import operator
import re
import reprlib
from collections.abc import Iterable, Mapping
from inspect import Parameter
from typing import Any

from plait._errors import ArgumentTypeError, ArgumentValueError, Error, refusal
from plait._mpi4py_names import KEYWORDS, OPS
from plait._reductions import FUNCTIONS

_WANTED = {
    "object": "something other than None",
    "None": "None",
    "int": "an integer",
    "float": "a number",
    "bool": "True or False",
    "str": "a str",
    "Sequence": "a list",
    "Iterable": "a list",
    "Mapping": "a dict",
}
_PLURALS = {"object": "values", "int": "integers", "float": "numbers", "str": "strs"}


def explain(function: Any, arguments: list[object], keywords: dict[str, object]) -> Error:
    """Of several signatures, it goes by the one that most of the arguments fit."""
    owner, _, name = function.__qualname__.rpartition(".")
    title = owner if name in ("__init__", "__call__") else name
    mistakes = [
        _Attempt(title, owner, _signature_of(text), arguments, keywords).first_mistake()
        for text, *_ in function.__nb_signature__
    ]
    return max(mistakes, key=operator.itemgetter(0))[1]


def shown(value: object) -> str:
    """Short, and safe for any object."""
    if value is None or type(value) in (bool, float, complex, str, bytes, list, tuple, dict):
        return reprlib.repr(value)
    if type(value) is int:
        return repr(value) if value.bit_length() < 100 else f"an int of {value.bit_length()} bits"
    name = "function" if inspect.isroutine(value) else type(value).__name__
    return f"{'an' if name[0].lower() in 'aeiou' or name == 'ndarray' else 'a'} {name}"


def advice_on_op(op: object) -> str:
    """Knows the operations of mpi4py and NumPy by their names."""
    get_name = getattr(op, "Get_name", None)
    name = str(get_name() if get_name else getattr(op, "__name__", "")).removeprefix("MPI_")
    others = {"add": "sum", "multiply": "prod", "minimum": "min", "maximum": "max"}
    known = name if name in FUNCTIONS else (OPS | others).get(name)
    return f'give op="{known}"' if known else f'give a name such as "sum": {", ".join(FUNCTIONS)}'


def _signature_of(text: str) -> inspect.Signature:
    """nanobind writes a default as a backslash and a number, and a type it lacks in quotes."""
    definition = ast.parse(re.sub(r"\\=?\d+", "...", text.rpartition(" -> ")[0]) + ": ...").body[0]
    assert isinstance(definition, ast.FunctionDef)
    listed = definition.args
    positional = len(listed.posonlyargs) + len(listed.args)
    optional = {
        one.arg for one in (*listed.posonlyargs, *listed.args)[positional - len(listed.defaults) :]
    }
    optional |= {
        one.arg
        for one, default in zip(listed.kwonlyargs, listed.kw_defaults, strict=True)
        if default
    }
    groups: list[tuple[Any, Iterable[ast.arg | None]]] = [
        (Parameter.POSITIONAL_ONLY, listed.posonlyargs),
        (Parameter.POSITIONAL_OR_KEYWORD, listed.args),
        (Parameter.VAR_POSITIONAL, [listed.vararg]),
        (Parameter.KEYWORD_ONLY, listed.kwonlyargs),
        (Parameter.VAR_KEYWORD, [listed.kwarg]),
    ]
    return inspect.Signature(
        [
            Parameter(
                one.arg,
                kind,
                default=... if one.arg in optional else Parameter.empty,
                annotation=one.annotation,
            )
            for kind, group in groups
            for one in group
            if one
        ]
    )


def _choices(kind: ast.expr) -> list[ast.expr]:
    return _choices(kind.left) + _choices(kind.right) if isinstance(kind, ast.BinOp) else [kind]


def _parts(kind: ast.expr) -> tuple[str, list[ast.expr]]:
    """`Mapping` and its two types, for `collections.abc.Mapping[str, int]`."""
    if not isinstance(kind, ast.Subscript):
        return ast.unparse(kind).rpartition(".")[2], []
    inner = kind.slice.elts if isinstance(kind.slice, ast.Tuple) else [kind.slice]
    return _parts(kind.value)[0], inner


def _wanted(kind: ast.expr) -> str:
    words = []
    for name, inner in map(_parts, _choices(kind)):
        names = [_parts(one)[0] for one in inner]
        of = " to ".join(_PLURALS.get(one, f"{one}s") for one in names)
        words.append(_WANTED.get(name, f"a plait.{name}") + (f" of {of}" if of else ""))
    return ", or ".join(words)


def _is_a(value: object, class_name: str) -> bool:
    return any(base.__name__ == class_name for base in type(value).__mro__)


def _fits(value: Any, kind: ast.expr) -> bool:
    if isinstance(kind, ast.BinOp):
        return any(_fits(value, choice) for choice in _choices(kind))
    name, inner = _parts(kind)
    if value is None:
        return name == "None"
    if name == "Mapping":
        return isinstance(value, Mapping) and all(
            _fits(key, inner[0]) and _fits(entry, inner[1]) for key, entry in value.items()
        )
    if name in ("Sequence", "Iterable"):
        if isinstance(value, str | bytes | Mapping) or getattr(value, "ndim", 1) == 0:
            return False
        is_one = isinstance(value, Iterable) and (
            name == "Iterable" or hasattr(value, "__getitem__")
        )
        return is_one and all(_fits(entry, one) for one in inner for entry in value)
    if name == "int":
        return isinstance(value, numbers.Integral) and -(2**31) <= int(value) < 2**31
    if name == "float":
        return isinstance(value, numbers.Real)
    if name == "str":
        return isinstance(value, str) and value.encode(errors="ignore").decode() == value
    return isinstance(value, bool) if name == "bool" else _is_a(value, name)


class _Attempt:
    """A call, set beside one signature."""

    def __init__(
        self,
        title: str,
        owner: str,
        signature: inspect.Signature,
        arguments: list[object],
        keywords: dict[str, object],
    ) -> None:
        self._title, self._owner, self._keywords = title, owner, keywords
        self._parameters = dict(signature.parameters)
        self._is_method = self._parameters.pop("self", None) is not None
        self._instance = arguments[0] if self._is_method and arguments else None
        self._arguments = arguments[self._is_method :]

    def first_mistake(self) -> tuple[int, Error]:
        """Also gives how well the call fits."""
        positional = self._names_of(Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
        given = dict(zip(positional, self._arguments, strict=False)) | self._keywords
        unfit = [
            name
            for name, one in self._parameters.items()
            if name in given and one.annotation and not _fits(given[name], one.annotation)
        ]
        if mistake := self._mistake_of_form(positional, given):
            return -len(unfit) - len(given), refusal(ArgumentTypeError, mistake)
        if unfit:
            right_ones = list(given).index(unfit[0])
            return right_ones - len(unfit), self._mistake_of_value(unfit[0], given[unfit[0]])
        values = ", ".join(map(shown, given.values()))
        return 0, refusal(ArgumentTypeError, f"{self._title} cannot take {values}; see its help()")

    def _names_of(self, *kinds: object) -> list[str]:
        return [name for name, one in self._parameters.items() if one.kind in kinds]

    def _called(self, name: str) -> str:
        unnamed = re.fullmatch(r"arg(\d*)", name)
        return f"argument {int(unnamed[1] or 0) + 1}" if unnamed else name

    def _mistake_of_form(self, positional: list[str], given: dict[str, object]) -> str | None:
        title = self._title
        if self._is_method and not _is_a(self._instance, self._owner.rpartition(".")[2]):
            return (
                f"{title} must be called on a plait.{self._owner}, not on {shown(self._instance)}"
            )
        keyword_only = self._names_of(Parameter.KEYWORD_ONLY)
        if len(self._arguments) > len(positional) and not self._names_of(Parameter.VAR_POSITIONAL):
            names = ", ".join(map(self._called, positional)) or "nothing"
            rest = f"; its keywords are {', '.join(keyword_only)}" if keyword_only else ""
            return f"{title} takes {names} by position, but was given {len(self._arguments)}{rest}"
        nameable = self._names_of(Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
        for keyword in self._keywords:
            if keyword in nameable and keyword in positional[: len(self._arguments)]:
                return f"{title} got {keyword} twice, by position and by name"
            if keyword not in nameable and not self._names_of(Parameter.VAR_KEYWORD):
                return f"{title} has no keyword {keyword}; {_advice_on_keyword(keyword, nameable)}"
        for name in positional + keyword_only:
            if name not in given and self._parameters[name].default is Parameter.empty:
                is_for_arrays = self._owner == "Communicator" and name == "out"
                other = f"{title}_object"
                has_other = is_for_arrays and hasattr(self._instance, other)
                advice = f", the array for its result; {other} returns one" if has_other else ""
                return f"{title} needs {self._called(name)}{advice}"
        return None

    def _mistake_of_value(self, name: str, value: object) -> Error:
        kind = self._parameters[name].annotation
        start = f"in {self._title}, {self._called(name)} is {shown(value)}"
        if isinstance(value, numbers.Integral) and _fits(0, kind):
            return refusal(ArgumentValueError, f"{start}, which is out of range")
        if isinstance(value, str) and _fits("", kind):
            return refusal(ArgumentValueError, f"{start}, which is not valid Unicode")
        advice = advice_on_op(value) if name == "op" else f"give {_wanted(kind)}"
        return refusal(ArgumentTypeError, f"{start}; {advice}")


def _advice_on_keyword(keyword: str, valid: list[str]) -> str:
    if keyword == "status":
        return "it returns the message's source, count and tag"
    near = [name for name in KEYWORDS.get(keyword, ()) if name in valid]
    if near := near or difflib.get_close_matches(keyword, valid, 1):
        return f"did you mean {near[0]}?"
    return f"it has {', '.join(valid)}" if valid else "it takes its arguments by position"
