"""Functional collectives.

The ranks need not run the same graph: one may have an empty shard, or have fallen back to eager
mode. So each node makes exactly the call that the backend of `torch.distributed` would, unfused.
"""

from collections.abc import Sequence
from typing import Any

import torch

from plait.torch._compile.groups import plait_backend_named
from plait.torch._compile.operators.registry import Form, rule
from plait.torch._compile.value import UnsupportedError, Value

functional = torch.ops._c10d_functional

#: It cuts a collective into several.
UNSAFE_PASS = "collective_pipelining"

_WAITS_FOR_SEVERAL = (
    [functional.wait_tensors.default] if hasattr(functional, "wait_tensors") else []
)
_OPS = {"sum": "sum", "avg": "avg", "product": "prod", "min": "min", "max": "max"}


@rule(functional.all_reduce.default, communicates=True)
def all_reduce(form: Form, x: Value, op: str, group: str, config: object = None) -> Value:
    return x.holding(_elements(x).all_reduce(op=_op(op), **_options(form, group, config)))


@rule(functional.broadcast.default, communicates=True)
def broadcast(form: Form, x: Value, root: int, group: str) -> Value:
    return x.holding(_elements(x).broadcast(root=root, **_options(form, group)))


@rule(functional.all_gather_into_tensor.default, communicates=True)
def all_gather(form: Form, x: Value, ranks: int, group: str, config: object = None) -> Value:
    return x.holding(_elements(x).all_gather(ranks, **_options(form, group, config)))


@rule(functional.reduce_scatter_tensor.default, communicates=True)
def reduce_scatter(
    form: Form, x: Value, op: str, ranks: int, group: str, config: object = None
) -> Value:
    return x.holding(
        _elements(x).reduce_scatter(ranks, op=_op(op), **_options(form, group, config))
    )


@rule(functional.all_to_all_single.default, communicates=True, takes_sizes=True)
def all_to_all(
    form: Form,
    x: Value,
    received: Sequence[int],
    sent: Sequence[int],
    group: str,
    config: object = None,
) -> Value:
    if not all(isinstance(rows, int) for rows in (*sent, *received)):
        raise UnsupportedError("its counts have names")
    return x.holding(_elements(x).all_to_all_v(sent, received, **_options(form, group, config)))


@rule(functional.wait_tensor.default, is_view=True, waits=True)
def wait(_: Form, x: Value) -> Value:
    return x


@rule(*_WAITS_FOR_SEVERAL, is_view=True, waits=True)
def wait_for_several(_: object, parts: Sequence[Value]) -> list[Value]:
    return list(parts)


def _coalesced(single: Any) -> Any:
    def lower(forms: Sequence[Form], parts: Sequence[Value], *args: Any, **kwargs: Any) -> Any:
        return [single(*each, *args, **kwargs) for each in zip(forms, parts, strict=True)]

    return lower


for _operation, _single in (
    (functional.all_reduce_coalesced, all_reduce),
    (functional.all_gather_into_tensor_coalesced, all_gather),
    (functional.reduce_scatter_tensor_coalesced, reduce_scatter),
):
    rule(_operation.default, communicates=True)(_coalesced(_single))


def _elements(x: Value) -> Any:
    if x.dtype == torch.bool:
        raise UnsupportedError("a graph would send its bools as uint8, and the backend does not")
    return x.tensor


def _op(op: object) -> Any:
    if not isinstance(op, str) or op not in _OPS:
        raise UnsupportedError(f"it reduces by {op}")
    return _OPS[op]


def _options(form: Form, group: object, config: object = None) -> dict[str, Any]:
    if config:
        raise UnsupportedError("it has a config")
    if not isinstance(group, str) or plait_backend_named(group, form.device) is None:
        raise UnsupportedError('its group\'s backend is not "plait"')
    return {"group": group, "fusion": 0}
