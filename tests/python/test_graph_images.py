"""Convolutions and poolings of channels-last data, against NumPy."""

import itertools

import numpy as np
import plait
import pytest


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def taps_of(x, window, stride=(1, 1), padding=(0, 0, 0, 0), dilation=(1, 1), value=0.0):
    """[batch, height, width, rows of taps, columns of taps, channels]"""
    widths = [(0, 0), padding[0::2], padding[1::2], (0, 0)]
    padded = np.pad(x.astype(np.float64), widths, constant_values=value)
    spans = [(taps - 1) * step + 1 for taps, step in zip(window, dilation, strict=True)]
    places = np.lib.stride_tricks.sliding_window_view(padded, spans, (1, 2))
    seen = places[:, :: stride[0], :: stride[1], :, :: dilation[0], :: dilation[1]]
    return np.moveaxis(seen, 3, -1)


def convolved(x, weight, groups=1, **attributes):
    seen = taps_of(x, weight.shape[:2], **attributes)
    seen = seen.reshape(*seen.shape[:-1], groups, -1)
    by_group = weight.reshape(*weight.shape[:-1], groups, -1)
    return np.einsum("nhwijgc,ijcgf->nhwgf", seen, by_group).reshape(*seen.shape[:3], -1)


def agree(build, exact, x, *others, devices=("cpu", "reference")):
    """With fixed sizes, and with names for all but the channels."""
    named = (*("batch", "height", "width")[: x.ndim - 1], x.shape[-1])
    for shape, device in itertools.product((x.shape, named), devices):
        graph = plait.Graph()
        images = graph.input("x", x.dtype, shape)
        graph.output("y", build(images, *map(graph.constant, others)))
        sizes = {n: size for n, size in zip(shape, x.shape, strict=True) if isinstance(n, str)}
        got = graph.compile(device=device)(x, **sizes)
        scale = np.abs(np.nan_to_num(exact, posinf=0, neginf=0)).max()
        np.testing.assert_allclose(
            got, exact, rtol=0, atol=1e-5 * scale, err_msg=f"{device} {shape}"
        )


@pytest.mark.parametrize(
    ("shape", "weight", "attributes"),
    [
        ((2, 41, 23, 3), (7, 7, 3, 5), {"stride": (2, 2), "padding": (3, 3, 3, 3)}),
        ((2, 9, 11, 4), (3, 2, 2, 6), {"groups": 2, "dilation": (2, 3), "padding": (5, 0, 1, 6)}),
        ((1, 5, 19, 130), (3, 3, 1, 130), {"groups": 130, "padding": (1, 1, 1, 1)}),
        ((2, 6, 5, 3), (2, 3, 1, 6), {"groups": 3, "stride": (3, 1)}),
        ((2, 5, 4, 3), (3, 3, 3, 257), {"stride": (2, 1), "padding": (1, 1, 1, 1)}),
        ((3, 2, 5, 7), (1, 1, 7, 9), {}),
    ],
    ids=["stem", "grouped", "depthwise", "multiplied", "wide", "pointwise"],
)
def test_a_convolution_is_the_sum_over_its_taps(shape, weight, attributes):
    x, weight, bias = normal(*shape), normal(*weight), normal(weight[-1])
    exact = convolved(x, weight, **attributes)
    agree(lambda y, w: y.convolution(w, **attributes), exact, x, weight, devices=["cpu"])
    rectified = np.maximum(exact + bias, 0)
    agree(lambda y, *w: y.convolution(*w, relu=True, **attributes), rectified, x, weight, bias)


def test_a_sequence_is_convolved_as_an_image_of_one_row():
    x, weight = normal(2, 907, 2), normal(4, 2, 3)
    exact = convolved(x[:, None], weight[None], stride=(1, 2), padding=(0, 3, 0, 0))[:, 0]
    agree(lambda y, w: y.convolution(w, stride=2, padding=(3, 0)), exact, x, weight)


@pytest.mark.parametrize(
    ("shape", "filters", "devices"),
    [((2, 13, 7, 3), 17, ["cpu", "reference"]), ((2, 7, 9, 170), 130, ["cpu"])],
    ids=["in one kernel", "in three"],
)
def test_winograds_transforms_give_the_convolution(shape, filters, devices):
    into = np.float32([[1, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, 1, 0, -1]])
    back = np.float32([[1, 1, 1, 0], [0, 1, -1, -1]])
    of_weight = np.float32([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]]) / 2
    x, weight, bias = normal(*shape), normal(3, 3, shape[-1], filters), normal(filters)
    by_position = np.einsum("ai,bj,ijcf->abfc", of_weight, of_weight, weight)
    whole = np.pad(by_position, [(0, 0), (0, 0), (0, -filters % 16), (0, 0)])
    panels = np.ascontiguousarray(whole.reshape(-1, 16, shape[-1]).swapaxes(1, 2))
    exact = convolved(x, weight, padding=(1, 0, 1, 2)) + bias

    def build(y, *rest):
        return y.winograd_convolution(*rest, padding=(1, 0, 1, 2))

    agree(build, exact, x, panels, bias, into, back, devices=devices)


def test_poolings_fold_what_their_windows_cover():
    x = normal(2, 9, 37, 5) - 3
    x[1, 4, 20, 2], x[0, 0, :3, 1] = np.nan, -np.inf
    place = {"window": (3, 2), "stride": (2, 1), "padding": (1, 1, 2, 0)}
    agree(lambda y: y.max_pool(**place), taps_of(x, **place, value=-np.inf).max((3, 4)), x)
    sums, counts = (taps_of(each, **place).sum((3, 4)) for each in (x, np.ones_like(x)))
    agree(lambda y: y.average_pool(**place), sums / 6, x)
    agree(lambda y: y.average_pool(**place, counts_padding=False), sums / counts, x)
    seen = taps_of(x, **place)
    agree(lambda y: y.patches(**place), seen.reshape(*seen.shape[:3], -1), x)


def test_16_bit_floats_are_summed_in_fp32_and_rounded_once():
    x, weight = normal(2, 6, 5, 4).astype(np.float16), normal(3, 3, 1, 4).astype(np.float16)
    graph = plait.Graph()
    images = graph.input("x", "float16", (4, 6, 5, 4), batched=True)
    graph.output("means", images.average_pool(window=3))
    graph.output("sums", images.convolution(graph.constant(weight), groups=4))
    exact = taps_of(x, (3, 3)).mean((3, 4)), convolved(x, weight, groups=4)
    for got, wanted in zip(graph.compile()(x), exact, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=2**-11, atol=1e-6)


def test_adaptive_pooling_averages_parts_that_may_overlap():
    x = normal(2, 7, 2, 260)
    rows, columns = [(0, 3), (2, 5), (4, 7)], [(0, 1), (0, 2), (1, 2)]
    means = [[x[:, a:b, c:d].mean((1, 2)) for c, d in columns] for a, b in rows]
    agree(lambda y: y.adaptive_average_pool(size=3), np.moveaxis(means, 2, 0), x)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda x, w: x.convolution(w, groups=2), "in 2 groups does not fit the 4 channels"),
        (lambda x, w: x.convolution(w, w), "the bias has the shape 3x3x4x6, but needs 6"),
        (lambda x, w: x.convolution(w, stride=0), "its stride has 0"),
        (lambda x, w: x.convolution(w, padding=(1, 2, 3)), "its padding has 3 numbers"),
        (lambda x, w: x.convolution(w, dilation=3), "spans 7 must fit into 5 elements"),
        (lambda x, _: x.max_pool(window=2, padding=2), "must be less than the 2 elements"),
    ],
)
def test_what_does_not_fit_is_refused(build, message):
    graph = plait.Graph()
    x = graph.input("x", "float32", (1, 5, 5, 4))
    with pytest.raises(plait.Error, match=message):
        build(x, graph.constant(normal(3, 3, 4, 6)))


def test_a_run_is_refused_if_its_image_is_smaller_than_the_window():
    graph = plait.Graph()
    graph.output("y", graph.input("x", "float32", (1, "height", 5, 4)).max_pool(window=3))
    with pytest.raises(plait.Error, match="spans 3 must fit into height elements"):
        graph.compile()(normal(1, 2, 5, 4))
