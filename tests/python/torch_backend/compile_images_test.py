"""Convolutions, poolings and batch norm, under `torch.compile` and exported."""

import plait
import plait.torch
import pytest
import torch
from torch import nn
from torch.export import Dim
from torch.nn import functional

from .compiling import assert_same, check, compiled, in_child, leaf

pytestmark = pytest.mark.usefixtures("warm_dynamo")


def images(*shape):
    return leaf(*shape).detach()


def normalized(channels, filters, taps, stride=1):
    norm = nn.BatchNorm2d(filters)
    for each in norm.weight, norm.bias, norm.running_mean, norm.running_var:
        each.data.uniform_(0.2, 1)
    return [nn.Conv2d(channels, filters, taps, stride, taps // 2, bias=False), norm]


class Bottleneck(nn.Module):
    def __init__(self, channels, width, filters, stride):
        super().__init__()
        self.shortcut = nn.Sequential(*normalized(channels, filters, 1, stride))
        self.layers = nn.Sequential(
            *(*normalized(channels, width, 1), nn.ReLU()),
            *(*normalized(width, width, 3, stride), nn.ReLU()),
            *normalized(width, filters, 1),
        )

    def forward(self, x):
        return (self.layers(x) + self.shortcut(x)).relu()


def resnet():
    torch.manual_seed(0)
    stem = [*normalized(3, 12, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(30, 10)]
    return nn.Sequential(*stem, Bottleneck(12, 40, 20, 1), Bottleneck(20, 9, 30, 2), *head).eval()


def exported(folder, model, x, dynamic_shapes=None):
    plait.torch.export(model, (x,), folder / "model.plait", dynamic_shapes)
    return plait.Graph.load(folder / "model.plait")


def assert_runs_as(model, run, x):
    with torch.no_grad():
        torch.testing.assert_close(torch.from_numpy(run(x.numpy())), model(x), atol=2e-5, rtol=1e-4)


@in_child
def test_a_resnet_is_one_segment_at_any_size_and_sees_its_weights_change():
    model = resnet()
    fast = compiled(model, dynamic=True)
    with torch.no_grad():
        for shape in (2, 3, 93, 78), (3, 3, 37, 50):
            assert_same(model, fast, images(*shape))
            for each in *model.parameters(), *model.buffers():
                each.data *= 2
    report = plait.torch.compile_report()
    assert [(each.segments, each.compilations) for each in report.graphs] == [(1, 1)], report
    assert not report.in_pytorch


@in_child
def test_an_exported_resnet_takes_any_size_and_uses_winograds_convolution(tmp_path):
    model = resnet()
    sizes = {0: Dim.DYNAMIC, 2: Dim.DYNAMIC, 3: Dim.DYNAMIC}
    graph = exported(tmp_path, model, images(2, 3, 93, 78), [sizes])
    assert graph.text().count("winograd_convolution") == 1
    assert_runs_as(model, graph.compile(), images(3, 3, 41, 66))
    # An older torch's pooling holds only for sizes that leave the example's remainder.
    width = 20 if torch.__version__ >= "2.16" else 22
    assert_runs_as(model, graph.compile(device="reference"), images(1, 3, 17, width))


@in_child
def test_each_form_of_convolution_gives_eagers_values_and_strides():
    def convolutions(x, wide, square, five, each, bias):
        once = functional.conv2d(x, square, bias, padding=1)
        return (
            functional.conv2d(x, wide, stride=(2, 1), padding=(0, 2), dilation=(1, 2)),
            functional.conv2d(
                x.contiguous(memory_format=torch.channels_last), square, stride=2
            ).relu(),
            functional.conv2d(x[:, :, 1:, ::2], five, padding="same"),
            functional.conv2d(x, each, stride=2, padding=1, groups=48).relu(),
            functional.conv1d(x.flatten(2), square[..., 0], bias, stride=3, padding=4),
            torch.cat([once.relu(), once * x.mean((2, 3), keepdim=True)[:, :35], x], 1),
        )

    shapes = (2, 48, 21, 18), (256, 48, 2, 3), (35, 48, 3, 3), (40, 48, 5, 5), (48, 1, 3, 3), (35,)
    assert not check(convolutions, *(images(*shape) for shape in shapes)).in_pytorch


@in_child
def test_each_form_of_pooling_gives_eagers_values_and_strides():
    def poolings(x):
        return (
            functional.max_pool2d(x, (3, 2), 2, 1, (2, 1), ceil_mode=True),
            functional.max_pool2d(x[0], 2),
            functional.max_pool1d(x[0], 3, 2),
            functional.avg_pool2d(x, 3, 2, 1, ceil_mode=True),
            functional.avg_pool2d(x, (2, 4), 3, 1, ceil_mode=True, count_include_pad=False),
            functional.avg_pool2d(x, 3, 2, ceil_mode=True, divisor_override=5),
            functional.adaptive_avg_pool2d(x, (3, 20)),
            functional.hardswish(functional.avg_pool2d(x * 9, 2)),
            functional.relu6(x * 4) + functional.hardtanh(x) + functional.hardsigmoid(x * 4),
        )

    assert not check(poolings, images(2, 5, 10, 13)).in_pytorch


@in_child
def test_an_export_takes_the_convolutions_that_pytorch_is_faster_at(tmp_path):
    model, x = nn.Sequential(nn.Conv2d(24, 54, 3, groups=3)).eval(), images(2, 24, 38, 37)
    with torch.no_grad():
        (graph,) = check(model, x).graphs
    assert graph.reasons == {"aten.convolution": "PyTorch is faster at it with groups"}
    assert_runs_as(model, exported(tmp_path, model, x).compile(), x)


@in_child
def test_the_gradient_of_a_convolutions_input_is_a_convolution_in_plait():
    torch.manual_seed(0)
    _, backward = check(nn.Conv2d(48, 40, 3, padding=(0, 2)), leaf(2, 48, 21, 18)).graphs
    assert backward.in_plait == {"aten.convolution": 1}


@in_child
def test_convolutions_train_beside_batch_norms_in_either_mode():
    torch.manual_seed(0)
    first, second = nn.Sequential(*normalized(3, 8, 3)), nn.Sequential(*normalized(8, 5, 1))
    model = nn.Sequential(first.eval(), nn.ReLU(), nn.MaxPool2d(2), second, nn.AvgPool2d(2))
    check(model, leaf(2, 3, 13, 10))
