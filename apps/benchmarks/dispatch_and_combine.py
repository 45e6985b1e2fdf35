"""Times dispatch and combine beside the same made from all_to_all_single, both on Plait.

    torchrun --nproc-per-node 2 apps/benchmarks/dispatch_and_combine.py

A call is one dispatch and one combine, with no experts between them. Calls take turns among several
random routings. Each rank is pinned to its share of the CPUs, and computes on one thread.
"""

import argparse
import itertools
from collections.abc import Callable

import plait.torch
import torch
import torch.distributed as dist
from heats import Heat, check_job, pin, race, timed
from tables import print_headline, print_table, ratio
from torch import Tensor
from torch.nn.functional import embedding_bag

#: From tokens, choices and weights, to the experts' rows and counts, and the tokens' sums.
RoundTrip = Callable[[Tensor, Tensor, Tensor], tuple[Tensor, Tensor, Tensor]]
ROUTINGS = 8


class ByHand:
    """Two ways to do it with all_to_all_single. Both keep their large buffers from call to call."""

    def __init__(self, experts: int, most_rows: int, width: int) -> None:
        self.experts = experts
        self.ranks = dist.get_world_size()
        self.own = experts // self.ranks
        self.sent, self.received, self.rows = (
            plait.torch.empty(most_rows, width, dtype=torch.bfloat16) for _ in range(3)
        )

    def exchange(self, sent: Tensor, out: Tensor, to: list[int], come: list[int]) -> Tensor:
        dist.all_to_all_single(out := out[: sum(come)], sent, come, to)
        return out

    def by_choice(
        self, tokens: Tensor, choices: Tensor, weights: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The usual way: a row travels for each choice."""
        order = choices.view(-1).argsort(stable=True)
        leaving = torch.bincount(choices.view(-1), minlength=self.experts)
        dist.all_to_all_single(coming := torch.empty_like(leaving), leaving)
        to, come = (each.view(self.ranks, -1).sum(1).tolist() for each in (leaving, coming))
        sent = select(tokens, order // choices.shape[1], self.sent)
        received = self.exchange(sent, self.received, to, come)
        expert_of_row = torch.arange(self.own).repeat(self.ranks).repeat_interleave(coming)
        by_expert = expert_of_row.argsort(stable=True)
        rows = select(received, by_expert, self.rows)

        returning = select(rows, inverse_of(by_expert), self.received)
        back = self.exchange(returning, self.sent, come, to)
        places = inverse_of(order).view(choices.shape)
        sums = embedding_bag(places, back, mode="sum", per_sample_weights=weights.to(back.dtype))
        return rows, coming.view(self.ranks, -1).sum(0), sums

    def by_rank(
        self, tokens: Tensor, choices: Tensor, weights: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """A token travels once to each rank, with its choices, and comes back as a bf16 sum."""
        goes = torch.zeros(self.ranks, len(tokens), dtype=torch.bool)
        goes.scatter_(0, (choices // self.own).T, True)
        travelling = goes.nonzero()[:, 1]
        leaving = goes.sum(1)
        dist.all_to_all_single(coming := torch.empty_like(leaving), leaving)
        to, come = leaving.tolist(), coming.tolist()
        labels = torch.cat([choices, weights], 1).index_select(0, travelling)
        labels = self.exchange(labels, labels.new_empty(sum(come), labels.shape[1]), to, come)
        received = self.exchange(select(tokens, travelling, self.sent), self.received, to, come)
        chosen, shares = labels.chunk(2, 1)
        chosen = chosen.long() - dist.get_rank() * self.own
        is_own = (chosen >= 0) & (chosen < self.own)
        token, slot = is_own.nonzero(as_tuple=True)
        expert_of_row, by_expert = chosen[token, slot].sort(stable=True)
        rows = select(received, token[by_expert], self.rows)

        partial = sum_bags(rows, inverse_of(by_expert), is_own.sum(1), shares[token, slot])
        back = self.exchange(partial, self.sent, come, to)
        sums = sum_bags(back, travelling.argsort(stable=True), goes.sum(0))
        return rows, torch.bincount(expert_of_row, minlength=self.own), sums


def select(rows: Tensor, indices: Tensor, out: Tensor) -> Tensor:
    return torch.index_select(rows, 0, indices, out=out[: len(indices)])


def inverse_of(order: Tensor) -> Tensor:
    return torch.empty_like(order).scatter_(0, order, torch.arange(len(order)))


def sum_bags(rows: Tensor, indices: Tensor, sizes: Tensor, weights: Tensor | None = None) -> Tensor:
    weights = None if weights is None else weights.to(rows.dtype)
    starts = sizes.cumsum(0) - sizes
    return embedding_bag(indices, rows, starts, mode="sum", per_sample_weights=weights)


def heat_of(round_trip: RoundTrip, routings: list[tuple[Tensor, ...]], experts: int) -> Heat:
    tokens, choices, weights = routings[0]
    everyones = [
        each.new_empty(dist.get_world_size() * len(each), each.shape[1])
        for each in (tokens, choices)
    ]
    for whole, own in zip(everyones, (tokens, choices), strict=True):
        dist.all_gather_into_tensor(whole, own)
    own_experts = torch.arange(experts).view(dist.get_world_size(), -1)[dist.get_rank()]
    expected = [everyones[0][(everyones[1] == expert).any(1)] for expert in own_experts]
    turns = itertools.cycle(routings)

    def heat() -> float:
        rows, counts, sums = round_trip(tokens, choices, weights)
        is_right = torch.equal(rows, torch.cat(expected)) and counts.tolist() == [
            *map(len, expected)
        ]
        if not is_right or not torch.allclose(sums, tokens, rtol=0.03):
            raise SystemExit("wrong values")
        return timed(lambda: round_trip(*next(turns)), 4 * ROUTINGS)

    return heat


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, usual in {
        "rounds": 15,
        "tokens": 128,
        "width": 2048,
        "choices": 8,
        "experts": 64,
    }.items():
        parser.add_argument(f"--{name}", type=int, default=usual)
    options = parser.parse_args()
    check_job(parser, options.rounds)
    pin()
    dist.init_process_group("plait")
    ranks, experts = dist.get_world_size(), options.experts
    torch.manual_seed(dist.get_rank())
    routings: list[tuple[Tensor, ...]] = []
    for _ in range(ROUTINGS):
        scores, choices = torch.randn(options.tokens, experts).topk(options.choices)
        tokens = torch.randn(options.tokens, options.width).bfloat16()
        routings.append((tokens, choices, scores.softmax(1)))

    def on_plait(tokens: Tensor, choices: Tensor, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        rows, counts = plait.torch.dispatch(tokens, choices, experts=experts)
        return rows, counts, plait.torch.combine(rows, choices, weights, experts=experts)

    by_hand = ByHand(experts, ranks * options.tokens * options.choices, options.width)
    ways = {"by choice": by_hand.by_choice, "by rank": by_hand.by_rank, "plait": on_plait}
    times = race(
        {name: heat_of(way, routings, experts) for name, way in ways.items()}, options.rounds
    )
    if dist.get_rank() == 0:
        speedups = [times[name] / times["plait"] for name in ("by choice", "by rank")]
        print_table(
            f"dispatch and combine of {options.tokens} tokens of {options.width} bf16 a rank, "
            f"with {options.choices} of {experts} experts, in µs",
            [
                "ranks",
                "all-to-all by choice",
                "all-to-all by rank",
                "Plait",
                "ratio to by choice",
                "ratio to by rank",
            ],
            [[ranks, *times.values(), *map(ratio, speedups)]],
        )
        print_headline(
            f"dispatch and combine on {ranks} ranks", "`all_to_all_single` on Plait", min(speedups)
        )
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
