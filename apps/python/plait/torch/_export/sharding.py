"""Cuts a causal model of Hugging Face down to one rank's share, for tensor parallelism.

A rank has some heads of each attention, some columns of each MLP, and some tokens of the
vocabulary. The products that follow those give partial sums, which an all-reduce completes.
"""

from typing import Any

import torch
from torch import Tensor, nn

from plait._errors import ArgumentValueError
from plait.torch._compile.operators.registry import Form, rule
from plait.torch._compile.quantizing import GROUP
from plait.torch._compile.value import Value
from plait.torch._export.calibration import Importances

torch.library.define("plait::sum_over_ranks", "(Tensor x) -> Tensor")
torch.library.register_fake("plait::sum_over_ranks", torch.empty_like)


@rule(torch.ops.plait.sum_over_ranks.default)
def _sum_over_ranks(_: Form, x: Value) -> Value:
    source = x.reshaped_from or x
    return x.holding(source.tensor.all_reduce(fusion=0)).reshape(x.shape)


class Shard:
    def __init__(self, model: Any, rank: int, ranks: int, importances: Importances) -> None:
        """The importances are cut too."""
        self._importances = importances
        self._rank, self._ranks = rank, ranks
        self._heads = model.config.num_attention_heads
        key_heads = getattr(model.config, "num_key_value_heads", None) or self._heads
        self._query_heads, self.key_heads = _share_of_heads(self._heads, key_heads, rank, ranks)
        self._tokens = range(0)
        if ranks == 1:
            return
        if sum(map(self._cut_block, model.modules())) != 2 * model.config.num_hidden_layers:
            raise ArgumentValueError(
                "invalid_argument",
                f"{type(model).__name__} has neither Llama's layers nor GPT-2's; use one rank",
            )
        self._cut_vocabulary(model)

    def choose(self, logits: Tensor) -> Tensor:
        """The token with the highest of all ranks' logits, and of equal ones the first."""
        best = logits.argmax(keepdim=True)
        if self._ranks == 1:
            return best
        own = torch.cat([logits.gather(0, best), (best + self._tokens.start).float()])
        is_own = torch.arange(self._ranks)[:, None] == self._rank
        offers = torch.ops.plait.sum_over_ranks(torch.where(is_own, own, 0))
        chosen: Tensor = offers[:, 1].gather(0, offers[:, 0].argmax(keepdim=True))
        return chosen.long()

    def _cut_block(self, block: Any) -> bool:
        def has(*names: str) -> bool:
            return all(hasattr(block, name) for name in names)

        if has("q_proj", "k_proj", "v_proj", "o_proj"):
            queries, keys = self._columns_of_heads(block.head_dim)
            self._keep_outputs(block.q_proj, queries)
            self._keep_outputs(block.k_proj, keys)
            self._keep_outputs(block.v_proj, keys)
            self._keep_inputs(block.o_proj, queries, counts=bool(self._query_heads))
        elif has("c_attn", "c_proj", "split_size"):
            queries, _ = self._columns_of_heads(block.head_dim)
            self._keep_outputs(
                block.c_attn, torch.cat([queries + i * block.split_size for i in range(3)])
            )
            self._keep_inputs(block.c_proj, queries, counts=bool(self._query_heads))
            block.split_size = len(queries)
        elif has("gate_proj", "up_proj", "down_proj"):
            self._cut_mlp([block.gate_proj, block.up_proj], block.down_proj)
        elif has("c_fc", "c_proj"):
            self._cut_mlp([block.c_fc], block.c_proj)
        else:
            return False
        return True

    def _columns_of_heads(self, width: int) -> tuple[Tensor, Tensor]:
        """Of its queries, and of its keys. A rank that gets no head computes one, to no effect."""
        first = self.key_heads.start
        queries = self._query_heads or range(first, first + 1)
        return (
            torch.arange(queries.start * width, queries.stop * width),
            torch.arange(first * width, self.key_heads.stop * width),
        )

    def _cut_mlp(self, widening: list[Any], narrowing: Any) -> None:
        share = self._share_of(narrowing.weight.shape[1 - _output_axis(narrowing)])
        columns = torch.arange(share.start, share.stop)
        for product in widening:
            self._keep_outputs(product, columns)
        self._keep_inputs(narrowing, columns)

    def _cut_vocabulary(self, model: Any) -> None:
        embedding, head = model.get_input_embeddings(), model.get_output_embeddings()
        is_tied = embedding.weight is head.weight
        vocabulary = len(head.weight)
        tokens = self._tokens = self._share_of(vocabulary)
        self._keep_outputs(head, torch.arange(tokens.start, tokens.stop))
        rows = embedding.weight[tokens.start : tokens.stop]
        embedding.weight = head.weight if is_tied else nn.Parameter(rows.clone())
        embedding.padding_idx = None
        look_up = embedding.forward

        def look_up_own(ids: Tensor) -> Any:
            is_own = (ids >= tokens.start) & (ids < tokens.stop)
            is_known = (ids >= 0) & (ids < vocabulary)  # Any other must still fail the run.
            found = look_up(torch.where(is_own | ~is_known, ids - tokens.start, 0))
            return torch.ops.plait.sum_over_ranks(torch.where(is_own[..., None], found, 0))

        embedding.forward = look_up_own

    def _share_of(self, count: int) -> range:
        """In whole groups if there are enough, so that weights are rounded as on one rank."""
        unit = GROUP if count >= GROUP * self._ranks else 1
        units = _share(-(-count // unit), self._rank, self._ranks)
        if not units or count < self._ranks:
            raise ArgumentValueError(
                "invalid_argument", f"a layer of {count} is too small for {self._ranks} ranks"
            )
        return range(units.start * unit, min(units.stop * unit, count))

    def _replace_weight(self, product: Any, weight: Tensor, inputs: Tensor | slice) -> None:
        axis = 1 - _output_axis(product)
        old = (product.weight.data_ptr(), product.weight.shape[axis])
        if old in self._importances:
            new = (weight.data_ptr(), weight.shape[axis])
            self._importances[new] = self._importances.pop(old)[inputs]
        product.weight = nn.Parameter(weight)

    def _keep_outputs(self, product: Any, kept: Tensor) -> None:
        weight = product.weight.index_select(_output_axis(product), kept)
        self._replace_weight(product, weight, slice(None))
        if product.bias is not None:
            product.bias = nn.Parameter(product.bias[kept])
        if not isinstance(product, nn.Linear):
            product.nf = len(kept)

    def _keep_inputs(self, product: Any, kept: Tensor, counts: bool = True) -> None:
        weight = product.weight.index_select(1 - _output_axis(product), kept)
        self._replace_weight(product, weight * counts, kept)
        if product.bias is not None:
            product.bias = nn.Parameter(product.bias * (self._rank == 0))
        product.register_forward_hook(lambda _, __, y: torch.ops.plait.sum_over_ranks(y))


def _share(count: int, rank: int, ranks: int) -> range:
    return range(count * rank // ranks, count * (rank + 1) // ranks)


def _share_of_heads(heads: int, key_heads: int, rank: int, ranks: int) -> tuple[range, range]:
    """Its query heads and its key heads. It has whole key heads with all their queries, or shares
    one with other ranks."""
    group = heads // key_heads
    if ranks <= key_heads:
        keys = _share(key_heads, rank, ranks)
        return range(keys.start * group, keys.stop * group), keys
    key = next(key for key in range(key_heads) if rank in _share(ranks, key, key_heads))
    sharers = _share(ranks, key, key_heads)
    own = _share(group, sharers.index(rank), len(sharers))
    return range(key * group + own.start, key * group + own.stop), range(key, key + 1)


def _output_axis(product: Any) -> int:
    """GPT-2's `Conv1D` is a `Linear` whose weight is transposed."""
    return 0 if isinstance(product, nn.Linear) else 1
