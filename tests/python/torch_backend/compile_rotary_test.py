"""A rotary embedding is one operation, and what only resembles one is not."""

import pytest
import torch

from .compiling import check, in_child, leaf

pytestmark = pytest.mark.usefixtures("warm_dynamo")


@in_child
def test_only_a_true_rotation_is_joined():
    def rotations(x, cos, sin):
        x = x.transpose(1, 2)
        first, second = x[..., :4], x[..., 4:]
        return (
            x * cos + torch.cat((-second, first), -1) * sin,
            x * cos + torch.cat((-first, second), -1) * sin,
            x * cos + torch.cat((-x[..., 3:], x[..., :3]), -1) * sin,
            torch.add(x * cos, torch.cat((-second, first), -1) * sin, alpha=2),
        )

    report = check(rotations, leaf(2, 5, 3, 8), leaf(5, 8), leaf(2, 1, 5, 8))
    assert report.graphs[0].in_plait["plait.rotate"] == 1
    assert not report.graphs[0].in_pytorch
