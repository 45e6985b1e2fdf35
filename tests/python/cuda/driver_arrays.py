"""An array library for a card, as small as DLPack allows. It needs nothing but CUDA's driver."""

import ctypes
import enum
import functools
from ctypes import byref, c_size_t, c_uint8, c_void_p

import numpy as np

CUDA, MANAGED = enum.IntEnum("DeviceType", {"CUDA": 2, "MANAGED": 13})
_NON_BLOCKING = 1
_READ_ONLY = 1


class _Tensor(ctypes.Structure):
    """DLManagedTensorVersioned."""

    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("owner", c_void_p * 2),
        ("flags", ctypes.c_uint64),
        ("data", c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("rank", ctypes.c_int32),
        ("type", c_uint8 * 4),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
    )


def _tensor_in(capsule):
    pointer_of = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned")
    return _Tensor.from_address(address)


@functools.cache
def _driver():
    driver, context = ctypes.CDLL("libcuda.so.1"), c_void_p()
    assert driver.cuInit(0) == driver.cuDevicePrimaryCtxRetain(byref(context), 0) == 0
    return driver, context


def _call(name, *arguments):
    driver, context = _driver()
    result = driver.cuCtxSetCurrent(context) or getattr(driver, name)(*arguments)
    assert result == 0, f"{name} gave {result}"


def _make(name, *arguments):
    made = c_void_p()
    _call(name, byref(made), *arguments)
    return made


class CardArray:
    """It works on a stream of its own, of which Plait knows only through DLPack."""

    def __init__(self, model, data, owner=None):
        self.model, self.data, self.owner = model, data, owner
        self.stream = _make("cuStreamCreate", _NON_BLOCKING)
        self.device_type, self.flags = CUDA, 0

    @staticmethod
    def of(values, read_only=False):
        """The values arrive late. Until then it holds bytes of all ones."""
        values = np.array(values)
        size = c_size_t(max(values.nbytes, 1))
        array = CardArray(values, _make("cuMemAlloc_v2", size))
        array.flags = _READ_ONLY * read_only
        pinned = _make("cuMemHostAlloc", size, 0)
        ctypes.memmove(pinned, values.ctypes.data, values.nbytes)
        _call("cuMemsetD8Async", array.data, c_uint8(255), size, array.stream)
        _call("cuLaunchHostFunc", array.stream, ctypes.CDLL(None).usleep, c_void_p(20_000))
        _call("cuMemcpyAsync", array.data, pinned, size, array.stream)
        return array

    def numpy(self):
        values = np.empty_like(self.model)
        size = c_size_t(values.nbytes)
        _call("cuMemcpyAsync", c_void_p(values.ctypes.data), self.data, size, self.stream)
        _call("cuStreamSynchronize", self.stream)
        return values

    def __dlpack_device__(self):
        return self.device_type, 0

    def __dlpack__(self, *, stream=-1, **keywords):
        if stream != -1:
            event = _make("cuEventCreate", 0)
            _call("cuEventRecord", event, self.stream)
            _call("cuStreamWaitEvent", c_void_p(stream), event, 0)
        capsule = self.model.__dlpack__(**keywords)
        tensor = _tensor_in(capsule)
        tensor.data, tensor.device[0], tensor.flags = self.data, self.device_type, self.flags
        return capsule


def from_dlpack(array):
    capsule = array.__dlpack__(max_version=(1, 0))
    tensor = _tensor_in(capsule)
    assert tuple(tensor.device) == (CUDA, 0)
    dtype = f"{'iuf'[tensor.type[0]]}{tensor.type[1] // 8}"
    return CardArray(np.empty(tensor.shape[: tensor.rank], dtype), c_void_p(tensor.data), capsule)
