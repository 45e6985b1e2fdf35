"""Tensors that differ by rank and by index, and an exact comparison."""

import torch

INTEGERS = (torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64)
FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
COMPLEX = (torch.complex64, torch.complex128)


def sample(seed: int, *shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    """Whole numbers so small that sums and products of three are exact in every dtype."""
    generator = torch.Generator().manual_seed(seed)
    if dtype == torch.bool:
        return torch.randint(2, shape, generator=generator).bool()
    if dtype.is_complex:
        return torch.view_as_complex(sample(seed, *shape, 2, dtype=dtype.to_real()))
    return torch.randint(-5 if dtype.is_signed else 0, 6, shape, generator=generator).to(dtype)


def total(ranks: range, *shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return torch.stack([sample(rank, *shape, dtype=dtype) for rank in ranks]).sum(0).to(dtype)


def assert_same(actual: object, expected: object) -> None:
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)
