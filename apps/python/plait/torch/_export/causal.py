"""Exports a causal model of Hugging Face as one step of generation, with its cache as states."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
import transformers
from torch import Tensor
from torch.export import Dim

import plait
from plait._errors import ArgumentValueError
from plait.torch._compile.operators.registry import Form, rule
from plait.torch._compile.value import Value
from plait.torch._export.calibration import find_importances
from plait.torch._export.lowering import lower
from plait.torch._export.sharding import Shard
from plait.torch._export.tracing import trace

#: What Hugging Face's models may pass to their attention.
_OTHER_ATTENTIONS = ("softcap", "s_aux", "position_bias")
#: How many, and their length.
_SHORT_TEXTS = (32, 16)

torch.library.define(
    "plait::attend_to_past", "(Tensor q, Tensor k, Tensor v, float scale) -> Tensor"
)


def _attended(q: Tensor, _k: Tensor, v: Tensor, _scale: float) -> Tensor:
    """The queries are those of the last keys. PyTorch's `is_causal` takes them for the first."""
    batch, heads, tokens, _ = q.shape
    return q.new_empty(batch, tokens, heads, v.shape[-1])


torch.library.register_fake("plait::attend_to_past", _attended)


@rule(torch.ops.plait.attend_to_past.default)
def _attend(_: Form, q: Value, k: Value, v: Value, scale: float) -> Value:
    past = k.shape[2] - q.shape[2]
    attended = q.tensor.attention(k.tensor, v.tensor, scale=scale, causal=1, diagonal=past)
    return q.holding(attended).permute((0, 2, 1, 3))


def _attention(
    module: object, q: Tensor, k: Tensor, v: Tensor, mask: object, **options: Any
) -> tuple[Tensor, None]:
    given = {"a mask": mask, **{name: options.get(name) for name in _OTHER_ATTENTIONS}}
    if names := [name for name, value in given.items() if value is not None]:
        raise ArgumentValueError(
            "invalid_argument", f"the model's attention has {names[0]}, and Plait's is plain"
        )
    is_causal = options.get("is_causal")
    if not (getattr(module, "is_causal", True) if is_causal is None else is_causal):
        raise ArgumentValueError(
            "invalid_argument",
            "the model's attention is not causal; give a model of a family such as Llama's",
        )
    scale = options.get("scaling") or q.shape[-1] ** -0.5
    return torch.ops.plait.attend_to_past(q, k, v, scale), None


transformers.AttentionInterface.register("plait", _attention)


class _Cache(transformers.Cache):
    """Each layer has one tensor [keys and values, heads, room, width]."""

    def __init__(self, tensors: list[Tensor], past: int) -> None:
        super().__init__(layers=[])
        self._tensors = tensors
        self._past = past

    def get_seq_length(self, layer_idx: int = 0) -> int:
        return self._past

    def update(
        self, key_states: Tensor, value_states: Tensor, layer_idx: int, *_: Any, **__: Any
    ) -> tuple[Tensor, Tensor]:
        tensor, end = self._tensors[layer_idx], self._past + key_states.shape[2]
        tensor[:1, :, self._past : end] = key_states
        tensor[1:, :, self._past : end] = value_states
        return tensor[:1, :, :end], tensor[1:, :, :end]


class _Step(torch.nn.Module):
    def __init__(self, model: Any, shard: Shard) -> None:
        super().__init__()
        self.model = model
        self._shard = shard

    def forward(self, input_ids: Tensor, past: int, scored: int, cache: list[Tensor]) -> Any:
        tokens = input_ids.shape[0]
        torch._check(scored <= tokens)
        torch._check(past + tokens <= cache[0].shape[2])
        known = inspect.signature(self.model.forward).parameters
        head = self.model.get_output_embeddings()
        with head.register_forward_pre_hook(lambda _, x: x[0][:, tokens - scored :]):
            logits = self.model(
                input_ids=input_ids[None],
                position_ids=torch.arange(past, past + tokens)[None],
                use_cache=True,
                **{"cache" if "cache" in known else "past_key_values": _Cache(cache, past)},
            ).logits[0]
        return {"token": self._shard.choose(logits[-1]), "logits": logits}


def context_of(config: Any) -> int:
    """The most tokens. A sliding window counts, since Plait's step attends to all of them."""
    slides = getattr(config, "use_sliding_window", True)
    names = ("max_position_embeddings", *["sliding_window"] * slides, "attention_chunk_size")
    return int(min(filter(None, (getattr(config, name, None) for name in names)), default=2**31))


def step_of(
    model: Any, weights: str, rank: int, ranks: int, progress: Callable[[str], object]
) -> plait.Graph:
    """Changes the model, which is of no other use afterwards."""
    config = model.config
    if not getattr(model, "_supports_attention_backend", False):
        raise ArgumentValueError(
            "invalid_argument",
            f"{type(model).__name__} has an attention of its own; "
            "give a model of a family such as Llama's or GPT-2's",
        )
    importances = {}
    if weights == "int4":
        progress("finding the weights that matter most")
        texts = torch.zeros(_SHORT_TEXTS, dtype=torch.int64)
        importances = find_importances(model.eval(), [texts], {"use_cache": False})

    progress("tracing the model")
    for module in model.modules():
        # Its frequencies change only beyond the context, and no trace can follow that test.
        if getattr(module, "rope_type", None) == "dynamic":
            module.rope_type = "default"
    config._attn_implementation = "plait"
    shard = Shard(model.eval(), rank, ranks, importances)
    width = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    stored_as = torch.float32 if weights == "fp32" else torch.float16
    shape = (2, len(shard.key_heads), 16, width)
    cache = [torch.zeros(shape, dtype=stored_as) for _ in range(config.num_hidden_layers)]
    example = (torch.zeros(5, dtype=torch.int64), 7, 3, cache)
    shapes = ({0: Dim("tokens")}, Dim.DYNAMIC, Dim.DYNAMIC, [{2: Dim("room")}] * len(cache))
    traced = trace(_Step(model, shard), example, {}, shapes)
    progress("packing its weights")
    return lower(traced, weights, importances)
