"""The operator `attention` and its gradient, beside NumPy."""

import numpy as np
import plait
import pytest

SCALE = 0.3


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(dtype)


def weights_of(q, k, is_seen):
    keys = np.repeat(k.astype(np.float64), q.shape[1] // k.shape[1], axis=1)
    powers = np.exp(q @ keys.swapaxes(2, 3) * SCALE) * is_seen
    return powers / np.maximum(powers.sum(-1, keepdims=True), 1e-300)


def attended(q, k, v, is_seen):
    return weights_of(q, k, is_seen) @ np.repeat(v, q.shape[1] // k.shape[1], axis=1)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_new_tokens_attend_to_the_filled_part_of_a_cache(dtype):
    graph = plait.Graph()
    tokens, filled = plait.Size("tokens"), plait.Size("filled")
    queries = graph.input("q", "float32", (2, 6, tokens, 32))
    caches = [graph.input(name, dtype, (2, 2, 1500, 32)) for name in "kv"]
    mask = graph.input("mask", "uint8", (2, 1, 1, filled))
    windows = [cache.view((2, 2, filled, 32), (0, 0, 0, 0)) for cache in caches]
    options = {"scale": SCALE, "causal": True, "diagonal": filled - tokens}
    graph.output("y", queries.attention(*windows, mask, **options))
    run = graph.compile()
    k, v = (normal(2, 2, 1500, 32, dtype=dtype, seed=seed) for seed in (1, 2))
    # One chunk of keys; parts on several cores; several chunks; and queries before the first key.
    for new, keys in (1, 131), (1, 1500), (5, 777), (70, 70), (45, 1500), (40, 3):
        q = normal(2, 6, new, 32)
        is_kept = normal(2, 1, 1, keys) > -1
        is_kept[1, ..., : keys // 2] = False
        is_seen = is_kept & np.tri(new, keys, keys - new, dtype=bool)
        wanted = attended(q, k[:, :, :keys], v[:, :, :keys], is_seen)
        np.testing.assert_allclose(run(q, k, v, is_kept.view(np.uint8)), wanted, atol=1e-5)


@pytest.mark.parametrize("profile", ["host", "ascend910b"])
def test_the_gradient_sums_over_blocks_chunks_and_a_groups_heads(profile):
    arrays = [normal(1, *shape, 8, seed=i) for i, shape in enumerate([(4, 70), (2, 1100)] * 2)]
    q, k, grad, v = arrays
    graph = plait.Graph()
    queries, keys, gradient, values = (
        graph.input(f"x{i}", "float32", x.shape) for i, x in enumerate(arrays)
    )
    options = {"scale": SCALE, "causal": True, "diagonal": 1040}
    results = queries.attention(keys, values, logsumexp=True, **options)
    for i, each in enumerate(
        queries.attention_gradient(keys, values, *results, gradient, **options)
    ):
        graph.output(f"y{i}", each)

    weights = weights_of(q, k, np.tri(70, 1100, 1040))
    of_weights = grad @ np.repeat(v, 2, axis=1).swapaxes(2, 3)
    of_scores = weights * (of_weights - (weights * of_weights).sum(-1, keepdims=True)) * SCALE
    by_query_head = of_scores.swapaxes(2, 3) @ q, weights.swapaxes(2, 3) @ grad
    wanted = [of_scores @ np.repeat(k, 2, axis=1), *(x[:, ::2] + x[:, 1::2] for x in by_query_head)]
    for got, expected in zip(graph.compile(profile=profile)(*arrays), wanted, strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("keys", "masks", "message"),
    [
        ((1, 2, 5, 8), [], "3 heads of the queries are no multiple of the 2"),
        ((1, 3, 5, 4), [], "differ in their batch or width"),
        ((3, 5, 8), [], "batch, heads, tokens and width"),
        ((1, 3, 5, 8), [(2, 1, 4, 5)], "does not broadcast to the scores"),
        ((1, 3, 5, 8), [(5,), (5,)], "3 tensors and perhaps a mask"),
    ],
)
def test_operands_that_do_not_fit_are_refused(keys, masks, message):
    graph = plait.Graph()
    others = map(graph.zeros, [keys, keys, *masks])
    with pytest.raises(plait.Error, match=message):
        graph.zeros((1, 3, 4, 8)).attention(*others, scale=1)
