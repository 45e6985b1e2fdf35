"""Images whose channels lie side by side, whatever order PyTorch would keep them in."""

from dataclasses import dataclass

from plait.torch._compile.value import Value


@dataclass(frozen=True, eq=False)
class ChannelsLast(Value):
    """It has PyTorch's axes. Rules that follow it work on the original, so a chain of convolutions
    transposes only at its ends."""

    #: Only a relu reads it, and that has been applied already.
    is_rectified: bool = False


def channels_last(x: Value) -> Value:
    return x.permute((0, *range(2, x.rank), 1))


def channels_first(images: Value, is_rectified: bool = False) -> ChannelsLast:
    order = (0, images.rank - 1, *range(1, images.rank - 1))
    tensor = images.tensor.transpose(order)
    return ChannelsLast(
        images.graph, tensor, images.dtype, (images, order), is_rectified=is_rectified
    )
