"""A compiled model under DDP must train as one eager process does that has all the data."""

import plait.torch
import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.nn.parallel import DistributedDataParallel

from .compiling import compiled
from .jobs import on_ranks

pytestmark = pytest.mark.usefixtures("warm_dynamo")


class Tagger(nn.Module):
    """Its embedding is also its last layer, so that weight is in the first graph and the last."""

    def __init__(self, seed):
        super().__init__()
        torch.manual_seed(seed)
        self.embedding = nn.Embedding(11, 512)
        self.layers = nn.ModuleList(nn.Linear(512, 512) for _ in range(3))

    def forward(self, words):
        x = self.embedding(words)
        for layer in self.layers:
            x = x + functional.dropout(layer(x).tanh(), 0.2)
        return functional.linear(x, self.embedding.weight) / 512


def add_gradients(model, step, rank, share=1.0):
    torch.manual_seed(10 * step + rank)
    words, tags = torch.randint(11, (2, 6))
    (functional.cross_entropy(model(words), tags) * share).backward()


def compile_outside(model, **options):
    return compiled(DistributedDataParallel(model, **options), fullgraph=False)


def compile_inside(model, **options):
    return DistributedDataParallel(compiled(model, fullgraph=False), **options)


@pytest.mark.parametrize(("wrap", "are_views"), [(compile_outside, False), (compile_inside, True)])
@on_ranks(2)
def test_dynamo_cuts_the_graph_at_the_buckets_and_every_part_runs_in_plait(job, wrap, are_views):
    reference, own = Tagger(seed=0), Tagger(seed=job.rank)
    model = wrap(own, bucket_cap_mb=1, gradient_as_bucket_view=are_views)
    optimizer = torch.optim.SGD([*reference.parameters(), *own.parameters()], lr=0.1)
    for step in range(4):
        optimizer.zero_grad()
        add_gradients(model, step, job.rank)
        for rank in job.ranks:
            add_gradients(reference, step, rank, share=1 / job.size)
        got, expected = ([one.grad for one in each.parameters()] for each in (own, reference))
        torch.testing.assert_close(got, expected, rtol=1e-4, atol=1e-7)
        optimizer.step()
    torch.testing.assert_close(own.state_dict(), reference.state_dict())

    report = plait.torch.compile_report()
    assert [graph.kind for graph in report.graphs].count("backward") > 1, report
    assert report.in_pytorch.keys() <= {"aten.empty", "aten.bernoulli"}, report
