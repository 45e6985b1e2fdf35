"""Finds which rows of a model's matrices matter most, so that 4 bits are spent on those.

In a transformer, a few elements of each activation are far larger than the others, whatever the
text. So random tokens show them, and no data set is needed.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

aten = torch.ops.aten

#: For a matrix [K, N], by its address and K: the mean square of what multiplies each row, relative
#: to the median.
Importances = dict[tuple[int, int], Tensor]

_ENOUGH_TOKENS = 512
_MOST_RUNS = 32
#: A row that the random tokens leave idle still counts.
_LEAST = 0.1


def find_importances(
    model: nn.Module, positional: Sequence[Any], named: Mapping[str, Any]
) -> Importances:
    """Of the arguments, only the tokens are replaced. A model without tokens gets none."""
    tables = [module for module in model.modules() if isinstance(module, nn.Embedding)]
    if not tables:
        return {}
    vocabulary = max(tables, key=lambda table: table.num_embeddings)
    generator = torch.Generator().manual_seed(0)
    counts = []

    def draw_tokens(_: nn.Module, given: tuple[Tensor, ...]) -> Tensor | None:
        if not given:
            return None
        counts.append(given[0].numel())
        tokens = torch.randint(vocabulary.num_embeddings, given[0].shape, generator=generator)
        return tokens.to(given[0])

    watcher = _Watcher({parameter.data_ptr() for parameter in model.parameters()})
    with torch.no_grad(), vocabulary.register_forward_pre_hook(draw_tokens):
        for _ in range(_MOST_RUNS):
            # The model may write these.
            given = (dict(model.named_buffers()), tuple(positional), dict(named))
            copies = tree_map_only(Tensor, torch.clone, given)
            with watcher:
                torch.func.functional_call(model, *copies)
            if sum(counts) >= _ENOUGH_TOKENS:
                break
    return {
        # Rounded, so that the order of PyTorch's sums rarely counts.
        key: (squares / squares.median() + _LEAST).bfloat16().float()
        for key, squares in watcher.squares.items()
        if squares.median() > 0
    }


class _Watcher(TorchDispatchMode):  # type: ignore[no-untyped-call]
    def __init__(self, weights: set[int]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._weights = weights
        self.squares: dict[tuple[int, int], Any] = defaultdict(float)

    def __torch_dispatch__(
        self, operation: Any, _types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if operation in (aten.mm.default, aten.addmm.default):
            x, matrix = args[-2:]
            if matrix.data_ptr() in self._weights:
                # Else the first token of a text, which is far larger, would be all that counts.
                rows = nn.functional.normalize(x.float().nan_to_num(0, 0, 0), dim=1)
                self.squares[matrix.data_ptr(), len(matrix)] += rows.square().sum(0)
        return operation(*args, **(kwargs or {}))
