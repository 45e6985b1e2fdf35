"""Rounds weights to a few bits, with one scale for each group of neighbours."""

import torch

GROUP = 32

#: By bits: the steps to try for a group's largest magnitude, beyond the lowest code. More than 0
#: clips it, for the sake of the others.
_REACHES = {8: (0.0, -1.0, -2.0, -3.0), 4: (0.0, -1.2, -0.9, -0.6, -0.3, 0.3, 0.6, 0.9)}
#: So many groups stay in the cache while the scales are tried.
_GROUPS_AT_ONCE = 2048


def quantize(
    rows: torch.Tensor, bits: int, importance: torch.Tensor | None = None
) -> tuple[torch.Tensor, torch.Tensor]:
    """Codes from 0 up, as uint8, and the bf16 scale of each group along a row. An element is about
    (code - 2^(bits - 1)) * scale. `importance` weighs the errors along a row."""
    weights = torch.ones(rows.shape[1]) if importance is None else importance
    parts = [
        _search(part.float(), weights.expand_as(part), bits)
        for part in torch.split(rows, _GROUPS_AT_ONCE * GROUP // rows.shape[1] + 1)
    ]
    codes, scales = map(torch.cat, zip(*parts, strict=True))
    return codes.view(rows.shape), scales.view(len(rows), -1)


def _search(
    rows: torch.Tensor, importance: torch.Tensor, bits: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """Takes the scale with the least squared error. Its sign gives the group's largest magnitude
    to the negative codes, of which there is one more."""
    half = 2 ** (bits - 1)
    x, weights = (each.reshape(-1, GROUP).T.contiguous() for each in (rows, importance))

    def rounded(scale: torch.Tensor) -> torch.Tensor:
        return (x * (1 / scale).nan_to_num_(0, 0, 0)).round_().clamp_(-half, half - 1)

    low, high = x.amin(0), x.amax(0)
    largest = torch.where(high > -low, high, low)
    unit = largest.abs().clamp_min_(torch.finfo().tiny)  # So that no square leaves the range.
    best, least = largest, torch.full_like(largest, torch.inf)
    for reach in _REACHES[bits]:
        scale = (largest / -(half + reach)).bfloat16().float()
        codes = rounded(scale)
        if bits < 8:  # With more bits, bf16 is too coarse for the best fit to differ.
            weighted = codes * weights
            fitted = (weighted * x).sum(0) / (weighted * codes).sum(0)
            scale = fitted.nan_to_num_(0).bfloat16().float()
        error = torch.addcmul(x, codes, scale, value=-1).div_(unit).square_().mul_(weights).sum(0)
        best, least = torch.where(error < least, scale, best), torch.minimum(error, least)
    return (rounded(best) + half).T.to(torch.uint8), best.bfloat16()
