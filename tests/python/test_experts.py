"""Dispatch and combine, as calls of the NumPy API and as graph nodes. The ranks are threads."""

import json
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import plait
import pytest
from numpy.testing import assert_allclose, assert_array_equal

EXPERTS = 12
#: Their ranks are not consecutive, and the relays of the small ones have several clients.
UNEVEN_SERVERS = [[0, 2, 5], [4], [1, 3]]


class Batches:
    """All ranks' tokens, with choices that repeat or are -1, and what must become of them."""

    def __init__(self, tokens, width=37, dtype=np.float32, per_token=3, seed=0):
        random = np.random.default_rng(seed)
        self.ranks = len(tokens)
        self.own = EXPERTS // self.ranks
        self.tokens = [random.standard_normal((n, width)).astype(dtype) for n in tokens]
        self.choices = [random.integers(-1, EXPERTS, (n, per_token)) for n in tokens]
        self.weights = [random.random((n, per_token), np.float32) for n in tokens]

    def rows(self, rank):
        tokens, choices = np.concatenate(self.tokens), np.concatenate(self.choices)
        parts = [tokens[np.nonzero(choices == rank * self.own + e)[0]] for e in range(self.own)]
        return np.concatenate(parts), [len(part) for part in parts]

    def results(self, rank):
        """Expert e multiplies by e + 1."""
        rows, counts = self.rows(rank)
        factors = np.repeat(np.arange(self.own) + rank * self.own + 1, counts)
        return (rows * factors[:, None].astype(rows.dtype)).astype(rows.dtype)

    def sums(self, rank):
        """In the order of one host: a rank's choices first, and then the ranks."""
        tokens = self.tokens[rank]
        wide = np.float64 if tokens.dtype == np.float64 else np.float32
        by_rank = np.zeros((self.ranks, *tokens.shape), wide)
        for (token, slot), expert in np.ndenumerate(self.choices[rank]):
            if expert >= 0:
                result = (tokens[token] * tokens.dtype.type(expert + 1)).astype(wide)
                by_rank[expert // self.own, token] += result * self.weights[rank][token, slot]
        return sum(by_rank).astype(tokens.dtype)

    def round_trip(self, world, index_type=np.int64):
        """Checks the rows, and gives the sums."""
        rank = world.rank
        choices = self.choices[rank].astype(index_type)
        rows, counts = world.dispatch(self.tokens[rank], choices, experts=EXPERTS)
        assert_array_equal(rows, self.rows(rank)[0], strict=True)
        assert counts.tolist() == self.rows(rank)[1]
        return world.combine(self.results(rank), choices, self.weights[rank], experts=EXPERTS)


def on_threads(ranks, body, **options):
    token = plait.create_root_token()

    def main(rank):
        with plait.Communicator.from_token(token, rank, ranks, timeout=60, **options) as world:
            return body(world)

    with ThreadPoolExecutor(ranks) as threads:
        return list(threads.map(main, range(ranks)))


def topology_of(servers, folder):
    entries = [
        {
            "server_id": f"s{number}",
            "host_ip": "127.0.0.1",
            "device": [{"device_id": place, "rank_id": rank} for place, rank in enumerate(ranks)],
        }
        for number, ranks in enumerate(servers)
    ]
    table = {"version": "1.0", "status": "completed", "server_list": entries}
    (path := folder / "table.json").write_text(json.dumps(table))
    return str(path)


@pytest.mark.parametrize("tokens", [[9], [0, 0], [40, 0, 7]])
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
def test_rows_come_by_expert_and_their_sums_have_the_documented_bits(tokens, dtype):
    def body(world):
        for width, index_type in ((1, np.int32), (211, np.int64)):
            batches = Batches(tokens, width, dtype)
            sums = batches.round_trip(world, index_type)
            assert_array_equal(sums, batches.sums(world.rank), strict=True)

    on_threads(len(tokens), body)


@pytest.mark.parametrize("servers", [[[0, 1], [2, 3]], [[0], [1], [2]], UNEVEN_SERVERS])
@pytest.mark.parametrize("deterministic", ["false", "strict"])
def test_relays_pass_on_rows_that_are_larger_or_smaller_than_a_frame(
    servers, deterministic, tmp_path
):
    ranks = sum(map(len, servers))
    cases = [
        Batches([30, 0, 17, 5, 1, 22][:ranks], 20_001),
        Batches([900, 2000, 0, 5, 1500, 1][:ranks], 3, seed=1),
        Batches([50] * ranks, 100, ml_dtypes.bfloat16, seed=2),
    ]

    def body(world):
        for batches in cases:
            sums, expected = batches.round_trip(world), batches.sums(world.rank)
            error = 0 if deterministic == "strict" else 40 * float(ml_dtypes.finfo(sums.dtype).eps)
            assert_allclose(sums.astype(float), expected.astype(float), rtol=0, atol=2 * error)

    topology = topology_of(servers, tmp_path)
    on_threads(ranks, body, topology=topology, deterministic=deterministic, buffer_mib=1)


def traced_batches(ranks):
    return Batches([64] * ranks, 4096, ml_dtypes.bfloat16, per_token=6)


@pytest.mark.parametrize("servers", [[[0, 1], [2, 3]], UNEVEN_SERVERS])
def test_a_token_crosses_to_each_host_once_and_comes_back_once(servers, tmp_path, monkeypatch):
    server_of = {rank: number for number, ranks in enumerate(servers) for rank in ranks}
    monkeypatch.setenv("PLAIT_TOPOLOGY", topology_of(servers, tmp_path))
    monkeypatch.setenv("PLAIT_TRACE", str(tmp_path / "trace.json"))
    subprocess.run([sys.executable, __file__, str(len(server_of))], check=True, timeout=120)

    batches = traced_batches(len(server_of))
    crossings = sum(
        len(
            {server_of[expert // batches.own] for expert in chosen if expert >= 0}
            - {server_of[rank]}
        )
        for rank, choices in enumerate(batches.choices)
        for chosen in choices
    )
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    tracks = {(e["pid"], e["tid"]): e["args"]["name"] for e in events if e["name"] == "thread_name"}
    calls = {e["args"]["call"]: e["name"] for e in events if e.get("cat") == "collective"}
    crossed = Counter()
    for event in events:
        if event["name"] == "send" and "call" in event["args"]:
            words = tracks[event["pid"], event["tid"]].replace(":", "").split()
            if server_of[int(words[2])] != server_of[int(words[5])]:
                crossed[calls[event["args"]["call"]]] += event["args"]["bytes"]
    for call in ("dispatch", "combine"):
        assert 1 <= crossed[call] / (crossings * batches.tokens[0][0].nbytes) < 1.01


@pytest.mark.parametrize("topology", [None, "2x2"])
def test_all_ranks_refuse_a_bad_choice_or_too_little_room_and_go_on(topology):
    batches = Batches([5, 9, 0, 9])
    needed = len(batches.rows(2)[0])

    def body(world):
        tokens, choices = batches.tokens[world.rank], batches.choices[world.rank]
        out = np.full((needed - 1 if world.rank == 2 else 99, 37), 7, np.float32)
        for value in (EXPERTS, -2, 1 << 32):
            bad = choices.copy()
            if world.rank in (1, 3):
                bad[4, 1] = value
            words = f"token 4 of rank 1 chose expert {value}, but the experts are 0 to 11"
            with pytest.raises(ValueError, match=words):
                world.dispatch(tokens, bad, experts=EXPERTS)
            with pytest.raises(ValueError, match=words):
                world.combine(out, bad, experts=EXPERTS)
        words = f"rank 2 get {needed} rows, but it has room for {needed - 1}"
        with pytest.raises(ValueError, match=words):
            world.dispatch(tokens, choices, out, experts=EXPERTS)
        with pytest.raises(ValueError, match=f"name {needed} rows of rank 2, but it has"):
            world.combine(out, choices, experts=EXPERTS)
        assert (out == 7).all()
        assert_allclose(batches.round_trip(world), batches.sums(world.rank), atol=1e-5)

    on_threads(4, body, topology=topology)


@pytest.mark.parametrize(
    ("width", "dtype", "experts", "words"),
    [
        (5, np.float32, 4, "tokens of 5 fp32, 4 experts"),
        (4, np.int32, 4, "tokens of 4 int32, 4 experts"),
        (4, np.float32, 6, "tokens of 4 fp32, 6 experts"),
    ],
)
def test_ranks_that_disagree_are_told_what_each_passed(width, dtype, experts, words):
    def body(world):
        tokens = np.zeros((0, 4), np.float32) if world.rank == 0 else np.ones((2, width), dtype)
        with pytest.raises(plait.Error, match=rf"tokens of 4 fp32, 4 experts.*rank 1 .*{words}"):
            choices = np.zeros((len(tokens), 1), np.int64)
            world.dispatch(tokens, choices, experts=experts if world.rank else 4)

    on_threads(2, body)


def test_queued_calls_keep_their_order_and_leave_spare_rows_alone():
    batches = Batches([20, 3])

    def body(world):
        rank = world.rank
        choices = np.empty_like(batches.choices[rank])
        out = np.full((80, 37), 7, np.float32)
        whole = np.concatenate([batches.choices[0], batches.choices[1]])
        sizes = [each.size for each in batches.choices]
        world.scatter(whole, choices, counts=sizes, blocking=False)
        going = world.dispatch(batches.tokens[rank], choices, out, experts=EXPERTS, blocking=False)
        sums = world.combine(out, choices, experts=EXPERTS, blocking=False).wait()
        rows, counts = going.wait()
        assert rows is out and (out[counts.sum() :] == 7).all()
        assert_array_equal(out[: counts.sum()], batches.rows(rank)[0])
        assert_allclose(sums, batches.tokens[rank] * (choices >= 0).sum(1)[:, None], rtol=1e-6)

    on_threads(2, body)


def test_arguments_may_be_strided_or_lists_and_wrong_ones_get_a_sentence():
    def body(world):
        tokens = np.arange(6, dtype=np.complex64).reshape(2, 3).T
        rows, counts = world.dispatch(tokens, [[1], [0], [1]], experts=2)
        assert_array_equal(rows, tokens[[1, 0, 2]], strict=True)
        assert counts.tolist() == [1, 2]
        ones, choices = np.ones((3, 2)), np.zeros((3, 1), np.int64)
        for words, call in {
            "needs two axes": lambda: world.dispatch(ones[0], choices, experts=2),
            r"choices has the shape \(2, 1\)": lambda: world.dispatch(ones, choices[1:], experts=2),
            "must be int32 or int64": lambda: world.dispatch(ones, ones, experts=2),
            "number of experts is 0": lambda: world.dispatch(ones, choices, experts=0),
            "needs out": lambda: world.dispatch(ones, choices, experts=2, blocking=False),
            "overlaps": lambda: world.dispatch(ones, choices, ones, experts=2),
            "sums floats": lambda: world.combine(choices.copy(), choices, experts=2),
            "weights has the shape": lambda: world.combine(ones, choices, ones, experts=2),
        }.items():
            with pytest.raises(plait.Error, match=words):
                call()

    on_threads(1, body)


@plait.kernel
def scale_by_expert(rows, counts, first, results):
    results[...] = 0
    ends = counts.cumsum()
    for expert in plait.parallel(counts.shape[0]):
        for row in plait.loop(ends[expert] - counts[expert], ends[expert]):
            results[row] = rows[row] * (first[0] + expert + 1).cast("float32")


def layer(ranks, room, tokens="n"):
    graph = plait.Graph()
    x = graph.input("x", "float32", (tokens, 37))
    choices = graph.input("choices", "int64", (tokens, 3))
    weights = graph.input("weights", "float32", (tokens, 3))
    first = graph.input("first", "int64", 1)
    rows, counts = x.dispatch(choices, experts=EXPERTS, ranks=ranks, room=room, name="out")
    results = graph.zeros(rows.shape)
    graph.call(scale_by_expert, rows, counts, first, results)
    graph.output("y", results.combine(choices, weights, experts=EXPERTS))
    graph.output("rows", rows)
    graph.output("counts", counts)
    return graph


def inputs_of(batches, rank):
    first = np.array([rank * batches.own])
    return batches.tokens[rank], batches.choices[rank], batches.weights[rank], first


@pytest.mark.parametrize(("device", "suffix"), [("cpu", "plait"), ("reference", "json")])
def test_nodes_from_a_file_feed_a_kernel_and_meet_the_calls_of_a_peer(device, suffix, tmp_path):
    layer(3, 50).save(path := tmp_path / f"layer.{suffix}")

    def body(world):
        step = plait.Graph.load(path).compile(groups=world, device=device)
        for batches in (Batches([11, 4, 20]), Batches([0, 6, 1], seed=1)):
            if world.rank == 2:
                sums = batches.round_trip(world)
            else:
                sums, rows, counts = step(*inputs_of(batches, world.rank))
                expected, expected_counts = batches.rows(world.rank)
                assert_array_equal(rows, np.pad(expected, ((0, 50 - len(expected)), (0, 0))))
                assert counts.tolist() == expected_counts
            assert_array_equal(sums, batches.sums(world.rank))

    on_threads(3, body)


def test_a_kernel_dispatches_its_tokens_piece_by_piece():
    @plait.kernel
    def there_and_back(x, choices, y):
        for first in plait.loop(0, x.shape[0], 8):
            some = slice(first, first + 8)
            rows, _ = x[some].dispatch(choices[some], experts=EXPERTS, ranks=2, room=48)
            y[some] = (rows * 2).combine(choices[some], experts=EXPERTS)

    batches = Batches([20, 20])

    def body(world):
        x, choices = batches.tokens[world.rank], batches.choices[world.rank]
        there_and_back(x, choices, y := np.empty_like(x), groups=world)
        assert_allclose(y, 2 * x * (choices >= 0).sum(1)[:, None], rtol=1e-6)

    on_threads(2, body)


def test_a_graph_with_too_little_room_fails_on_all_ranks():
    batches = Batches([11, 4])

    def body(world):
        step = layer(2, 5 if world.rank else 50).compile(groups=world)
        with pytest.raises(plait.Error, match=r"rank 1 get \d+ rows, but it has room for 5"):
            step(*inputs_of(batches, world.rank))

    on_threads(2, body)


def test_tuning_mode_needs_no_peers_and_gives_each_expert_an_equal_share(tmp_path):
    step = layer(2, 50).compile(tuning=True, tuning_folder=tmp_path)
    sums, rows, counts = step(*inputs_of(Batches([10, 0]), 0))
    assert counts.tolist() == [5] * 6
    assert sums.shape == (10, 37) and (sums == 1).all() and (rows == 1).all()


def test_a_node_that_cannot_work_is_refused_when_it_is_added():
    graph = plait.Graph()
    x, choices = graph.input("x", "float32", (4, 8)), graph.input("choices", "int32", (4, 2))
    for words, add in {
        "do not divide": lambda: x.dispatch(choices, experts=5, ranks=2, room=8),
        "must not be negative": lambda: x.dispatch(choices, experts=4, ranks=2, room=-1),
        "3 rows of tokens, but 4": lambda: x[:3].dispatch(choices, experts=4, ranks=2, room=8),
        "int32 or int64": lambda: x.combine(x, experts=4),
        "the weights are": lambda: x.combine(choices, x, experts=4),
    }.items():
        with pytest.raises(ValueError, match=words):
            add()


if __name__ == "__main__":
    # A runtime traces from its start, so that takes a process of its own.
    on_threads(int(sys.argv[1]), traced_batches(int(sys.argv[1])).round_trip)


def test_a_graph_file_of_version_3_keeps_opening():
    """It has four experts on one rank, and each adds 1 to its rows."""
    graph = plait.Graph.load(Path(__file__).parents[1] / "apps/graphs/version3_experts.plait")
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    with plait.Communicator.from_environment() as world:
        y, counts = graph.compile(groups=world)(x, np.array([[3, 0], [3, -1]], np.int32))
    assert_array_equal(y, (x + 1) * [[2], [1]])
    assert_array_equal(counts, [1, 0, 0, 2])
