"""Every function and method answers wrong arguments with a sentence."""

import contextlib
import inspect
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import plait
import pytest
from plait import _core

WRONG = [None, object(), "x", "\ud800", -1.5, 2**70, [None], {1: 2}, np.zeros((2, 2))]
NO_SENTENCE = re.compile(
    r"incompatible function|Invoked with|bad_cast|nanobind|std::|_core\b.*\(self|see its help|\n"
)


@pytest.fixture(scope="module")
def alone() -> Iterator[Any]:
    with plait.Communicator.from_token(plait.create_root_token(), 0, 1) as world:
        yield world


def tensor() -> plait.Tensor:
    return plait.Graph().input("x", "float32", (2, 2))


def graph() -> plait.Graph:
    made = plait.Graph()
    made.output("y", made.input("x", "float32", (2, 2)) + 1)
    return made


def fitting(name: str, kind: str, owner: object) -> object:
    """So that the check of each argument is reached."""
    by_name = {"op": "sum", "dtype": "float32", "shape": (2, 2), "out": np.zeros(1)}
    by_name |= {"array": np.zeros(1), "path": "missing/file", "size": 1}
    if "Tensor" in kind:
        own = owner.zeros((2, 2)) if isinstance(owner, plait.Graph) else owner
        return [own] if "Sequence" in kind else own
    return by_name.get(name, {"str": "x", "bool": False}.get(kind, 0))


def calls_of(function: Any, owner: object) -> Iterator[tuple[list[object], dict[str, object]]]:
    """Each parameter in turn gets each wrong value; and there are too few, and too many."""
    for signature, *_ in function.__nb_signature__:
        listed = re.findall(r"(\w+): (.+?)( = \\\d+)?(?=, \w+:|, [*/]|\) ->)", signature)
        needed = [fitting(name, kind, owner) for name, kind, default in listed if not default]
        yield needed[:-1], {}
        yield [*needed, *[0] * 20], {}
        yield needed, {"no_such_keyword": 1}
        for wrong in WRONG:
            for place, name in enumerate(one[0] for one in listed):
                if place < len(needed):
                    yield [*needed[:place], wrong, *needed[place + 1 :]], {}
                else:
                    yield needed, {name: wrong}
            if "*args" in signature:
                yield [*needed, wrong], {}


def complaints(name: str, function: Callable[..., object], calls: Any) -> Iterator[str]:
    for arguments, keywords in calls:
        try:
            function(*arguments, **keywords)
        except (plait.Error, TypeError, ValueError, LookupError, AttributeError) as error:
            if NO_SENTENCE.search(str(error)) and not isinstance(error, UnicodeError):
                yield f"{name}{arguments!a} {keywords!a}: {error!a}"
        except Exception as error:
            yield f"{name}{arguments!a} {keywords!a}: {error!a}"


def test_no_native_function_lists_its_signatures(tmp_path: Any, monkeypatch: Any) -> None:
    monkeypatch.chdir(tmp_path)
    closed = plait.Communicator.from_token(plait.create_root_token(), 0, 1)
    event = closed.receive(np.zeros(1), blocking=False)
    closed.send(np.zeros(1), 0)
    received = event.wait()
    closed.close()  # Or a receive with fitting arguments would wait.
    compiled = graph().compile()
    timeline = compiled.timeline(np.zeros((2, 2), np.float32))
    owners = [
        _core,
        closed,
        event,
        received,
        tensor(),
        graph(),
        compiled,
        timeline,
        plait.Size("n"),
    ]
    found, swept = [], 0
    for owner in owners:
        for name, member in vars(owner if owner is _core else type(owner)).items():
            # These take addresses on trust.
            if not hasattr(type(member), "__nb_signature__") or name.endswith(("_at", "card_of")):
                continue
            function = type(owner) if name == "__init__" else getattr(owner, name)
            found += complaints(name, function, calls_of(member, owner))
            swept += 1
    assert swept > 200
    assert not found, "\n".join(found)


def test_no_function_of_a_kernel_lists_signatures() -> None:
    found: list[str] = []

    def calls(function: Any, x: object) -> Iterator[Any]:
        parameters = inspect.signature(function).parameters.values()
        names = [one.name for one in parameters if one.kind is one.POSITIONAL_OR_KEYWORD]
        by_name = {"tensor": x, "parts": [x], "dtype": "float32", "destination": x}
        for name in names:
            for wrong in WRONG:
                yield [wrong if one == name else by_name.get(one, 1) for one in names], {}

    @plait.kernel
    def sweep(x: Any) -> None:
        for name in plait._kernel.__all__:
            if name.lower() != "kernel":
                function = getattr(plait, name)
                found.extend(complaints(name, function, calls(function, x)))
        raise EOFError

    with contextlib.suppress(EOFError):
        sweep(np.zeros(2, np.float32))
    for function in (plait.empty, plait.kernel):
        found += complaints(function.__name__, function, [([wrong], {}) for wrong in WRONG])
    options = [
        ([np.zeros(2)], {name: wrong})
        for name in plait._kernel.calls.OPTIONS
        for wrong in WRONG[1:]
    ]
    found += complaints("a kernel", plait.kernel(lambda x: None), options)
    assert not found, "\n".join(found)


class Op:
    """As mpi4py's."""

    def Get_name(self) -> str:  # noqa: N802
        return "MPI_BAND"


PAIR = np.zeros(2)


@pytest.mark.parametrize(
    ("call", "text"),
    [
        (
            lambda world: world.broadcast(PAIR, root="0"),
            "in broadcast, root is '0'; give an integer",
        ),
        (lambda world: world.broadcast(PAIR, 0), "takes array by position, but was given 2"),
        (lambda world: world.broadcast(PAIR, root=2**40), "1099511627776, which is out of range"),
        (lambda world: world.barrier(blocking=0), "blocking is 0; give True or False"),
        (lambda world: world.receive(PAIR, 0.0), "source is 0.0; give an integer, or None"),
        (lambda world: world.send(PAIR, dest=0), "no keyword dest; did you mean destination"),
        (lambda world: world.send(PAIR, 0, array=PAIR), "got array twice"),
        (lambda world: world.scatter([1]), "scatter needs out.*scatter_object returns one"),
        (lambda world: world.all_reduce(PAIR, op=np.add), 'give op="sum"'),
        (lambda world: world.all_reduce(1, op=Op()), 'give op="bit_and"'),
        (lambda world: plait.Communicator(), "from_environment"),
        (lambda world: plait.Size(3), "in Size, text is 3; give a str"),
        (lambda world: graph().compile(["a", 1]), "give a list of strs, or None"),
        (lambda world: tensor().matmul(PAIR), "right is an ndarray; give a plait.Tensor"),
        (lambda world: tensor().gather(0, PAIR), "index is an ndarray"),
    ],
)
def test_the_sentence_names_the_mistake(alone: Any, call: Any, text: str) -> None:
    with pytest.raises(plait.Error, match=text) as raised:
        call(alone)
    assert isinstance(raised.value, ValueError if "range" in text else TypeError)


def test_the_names_of_mpi4py_lead_to_calls_that_exist(alone: Any) -> None:
    for name in ("Allreduce", "Iallreduce", "Gatherv", "Exscan", "bcast", "irecv", "Get_rank"):
        with pytest.raises(AttributeError, match=f"{name} is mpi4py's name") as raised:
            getattr(alone, name)
        assert re.findall(r"use (\w+)", str(raised.value))[0] in dir(alone)
        assert name not in dir(alone)
    with pytest.raises(AttributeError, match=r"wait\(\)"):
        alone.barrier(blocking=False).Wait()
    with pytest.raises(AttributeError, match='op="sum"'):
        plait.SUM  # type: ignore[attr-defined]  # noqa: B018
