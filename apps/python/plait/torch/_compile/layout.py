"""Describes a strided tensor as a window on a dense array, which is what a port takes."""

import functools
import math
import operator
from typing import Any, NamedTuple

import torch

import plait
from plait.torch._compile.assumptions import Extent, Extents, Values, numbers_of
from plait.torch._compile.value import Integers, UnsupportedError, Value, inverse

_PLAIN_KEYS = functools.reduce(
    operator.or_,
    (
        torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, name)).raw_repr()
        for device in ("CPU", "CUDA")
        for name in (device, "ADInplaceOrView", f"Autograd{device}", f"Autocast{device}")
    ),
)


class Window(NamedTuple):
    #: The dense array's shape.
    box: Extents
    shape: Extents
    offset: Extents
    #: The tensor's axes that move through memory, the outermost first.
    axes: Integers


class Layout(NamedTuple):
    dtype: torch.dtype
    shape: Extents
    #: None for a contiguous tensor.
    window: Window | None = None
    #: From the start of the dense array to the tensor's first element.
    lead_bytes: int = 0
    #: Only if an axis has one element. Its stride moves nothing, but PyTorch may pass it on.
    strides: Integers | None = None

    @property
    def has_gaps(self) -> bool:
        """Where its dense array starts then depends on its storage."""
        return self.window is not None and self.window.box != self.window.shape

    def named(self, shape: Extents, values: Values, has_open_strides: bool) -> "Layout":
        """With this shape, and only what a graph depends on. If the array that it lies in may
        change, that gets names too, and their values are added."""
        window = self.window
        if window is None:
            return Layout(self.dtype, shape)

        def name(number: Any) -> Extent:
            if not has_open_strides or number == 0:
                return int(number)
            text = f"m{len(values)}"
            values[text] = number
            return plait.Size(text)

        extents = (*(shape[axis] for axis in window.axes), 1)[: len(window.shape)]
        sides = zip(extents, window.box, window.shape, strict=True)
        box = tuple(extent if whole == part else name(whole) for extent, whole, part in sides)
        return Layout(
            self.dtype, shape, Window(box, extents, tuple(map(name, window.offset)), window.axes)
        )

    def read(self, graph: plait.Graph, name: str, is_state: bool = False) -> Value:
        """Adds an input, and returns the tensor that lies in it."""
        if is_state:
            if self.window is not None:
                raise UnsupportedError("it changes an input that is not contiguous")
            return Value(graph, graph.state(name, str(self.dtype), self.shape), self.dtype)
        window = self.window
        stored_as = torch.uint8 if self.dtype == torch.bool else self.dtype
        port = graph.input(name, str(stored_as), window.box if window else self.shape)
        value = Value(graph, port, stored_as)
        if window is not None:
            value = value.window(window.shape, window.offset)
        # Any byte but 0 is a true bool.
        value = value.holding(value.cast(self.dtype), self.dtype)
        if window is None:
            return value
        repeated = tuple(axis for axis in range(len(self.shape)) if axis not in window.axes)
        stored = (1,) * len(repeated) + tuple(self.shape[axis] for axis in window.axes)
        return value.reshape(stored).permute(inverse(repeated + window.axes)).expand(self.shape)


def is_plain(tensor: torch.Tensor) -> bool:
    """Whether its elements lie in its memory as they are. Those of a zero tensor, a lazy
    negation, a wrapper of `vmap` or a sparse tensor do not."""
    return torch._C._dispatch_keys(tensor).raw_repr() | _PLAIN_KEYS == _PLAIN_KEYS


def layout_of(tensor: torch.Tensor) -> Layout | None:
    """None if no dense array in the tensor's storage holds it, as when its rows overlap."""
    shape = tensor.shape
    strides = tensor.stride() if 1 in shape else None
    if tensor.is_contiguous():
        return Layout(tensor.dtype, shape, None, 0, strides)
    window = _window_at_origin(shape, tensor.stride())
    if window is None:
        return None
    if window.box == window.shape:
        return Layout(tensor.dtype, shape, window, 0, strides)

    # The array starts before the tensor if it would otherwise end after the storage.
    start = int(tensor.storage_offset())
    room = tensor.untyped_storage().nbytes() // tensor.element_size() - start
    box, inner = numbers_of(window.box, {}), numbers_of(window.shape, {})
    lead = max(math.prod(box) - room, 0)
    offset = tuple(
        lead // stride % extent
        for stride, extent in zip(numbers_of(dense_strides(box), {}), box, strict=True)
    )
    ends = zip(offset, inner, box, strict=True)
    if lead > start or any(first + count > extent for first, count, extent in ends):
        return None
    window = window._replace(offset=offset)
    return Layout(tensor.dtype, shape, window, lead * tensor.element_size(), strides)


def dense_strides(shape: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def memory_order(shape: Integers, strides: Integers) -> Integers:
    """The axes, the outermost first."""
    return tuple(sorted(range(len(shape)), key=lambda axis: (-strides[axis], -shape[axis])))


@functools.lru_cache(maxsize=1024)
def _window_at_origin(shape: Integers, strides: Integers) -> Window | None:
    axes = tuple(a for a in memory_order(shape, strides) if shape[a] > 1 and strides[a] > 0)
    extents = [shape[axis] for axis in axes]
    steps = [strides[axis] for axis in axes]
    if steps and steps[-1] > 1:
        extents.append(1)
        steps.append(1)
    box = extents[:1]
    for outer, inner, extent in zip(steps, steps[1:], extents[1:], strict=False):
        if outer % inner != 0 or outer // inner < extent:
            return None
        box.append(outer // inner)
    return Window(tuple(box), tuple(extents), (0,) * len(box), axes)
