"""Causal attention in one pass over the keys, with a running maximum and sum.

The queries are the last of the keys' tokens, so there may be fewer of them.
"""

import math

import plait
from plait import Tensor

QUERIES, KEYS = ("heads", "queries", None), ("heads", "keys", None)
#: The defaults suit a CPU's cache. With these, a GPU keeps the scores in its registers.
ON_A_GPU = {"block": 128, "chunk": 128}


@plait.kernel(q=QUERIES, k=KEYS, v=KEYS, out=QUERIES)
def flash_attention(
    q: Tensor, k: Tensor, v: Tensor, out: Tensor, block: int = 96, chunk: int = 512
) -> None:
    heads, queries, width = q.shape
    past = k.shape[1] - queries
    for head in plait.parallel(heads):
        for row in plait.parallel(0, queries, block):
            mine = q[head, row : row + block] * width**-0.5
            top = plait.full((block, 1), -math.inf)
            total = plait.zeros((block, 1))
            mix = plait.zeros((block, v.shape[2]))
            end = past + plait.min(row + block, queries)
            for key in plait.loop(0, end, chunk):
                keys = slice(key, plait.min(key + chunk, end))
                with plait.label("scores"):
                    scores = mine.matmul(k[head, keys].T, dtype="float32")
                with plait.label("mask"), plait.when(key + chunk > past + row + 1):
                    position = plait.arange(block, dtype="int32")[:, None] + (past + row - key)
                    is_seen = plait.arange(chunk, dtype="int32") <= position
                    scores[...] = plait.where(is_seen, scores, -math.inf)
                with plait.label("softmax"):
                    new_top = plait.max(top, scores.max(-1, keepdims=True))
                    fade = (top - new_top).exp()
                    powers = (scores - new_top).exp()
                    total[...] = total * fade + powers.sum(-1, keepdims=True)
                    top[...] = new_top
                with plait.label("values"):
                    weights = powers if powers.dtype == v.dtype else powers.astype(v.dtype)
                    mix[...] = mix * fade + weights.matmul(v[head, keys], dtype="float32")
            out[head, row : row + block] = mix / total
