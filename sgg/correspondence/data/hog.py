"""Histograms of oriented gradients, and templates whitened by the photos' own statistics."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

CELL, BINS = 6, 9
WINDOW = 16  # cells along a template's side
RIDGE = 0.1


def hog(pictures: Tensor) -> Tensor:
    """From [n, height, width, 3] between 0 and 1 to [n, BINS, height / CELL, width / CELL]."""
    pixels = pictures.permute(0, 3, 1, 2)
    dx = F.pad(pixels[..., 2:] - pixels[..., :-2], (1, 1))
    dy = F.pad(pixels[..., 2:, :] - pixels[..., :-2, :], (0, 0, 1, 1))
    strength, channel = torch.hypot(dx, dy).max(dim=1, keepdim=True)
    angle = torch.atan2(dy.gather(1, channel), dx.gather(1, channel)) * BINS / math.pi
    below, share = angle.floor().long(), angle - angle.floor()
    votes = pixels.new_zeros(len(pixels), BINS, *pixels.shape[2:])
    votes.scatter_(1, below % BINS, strength * (1 - share))
    votes.scatter_(1, (below + 1) % BINS, strength * share)
    cells = F.interpolate(votes, scale_factor=1 / CELL, mode="bilinear", antialias=True)
    energy = F.avg_pool2d(cells.square().sum(1, keepdim=True), 3, 1, 1, count_include_pad=False)
    return (cells / (energy + 0.02**2).sqrt()).clamp(max=0.6)


class Whitening:
    """Linear discriminants against ordinary windows, so that edges found anywhere count little.

    `maps` are the HOG features [BINS, rows, columns] of the photos that set what is ordinary.
    """

    def __init__(self, maps: list[Tensor]) -> None:
        cells = torch.cat([one.flatten(1) for one in maps], dim=1)
        self.mean = cells.mean(dim=1)[:, None, None]
        # Covariance depends only on the offset between two cells, so it is an autocorrelation.
        side = max(max(one.shape[1:]) for one in maps) + WINDOW
        spectra = (torch.fft.rfft2(one - self.mean, s=(side, side)) for one in maps)
        power = sum(spectrum[:, None] * spectrum.conj() for spectrum in spectra)
        by_offset = torch.fft.irfft2(power, s=(side, side)) / cells.shape[1]
        places = torch.cartesian_prod(torch.arange(WINDOW), torch.arange(WINDOW))
        dy, dx = (places[:, None] - places).unbind(-1)
        self.covariance = by_offset[:, :, dy, dx].transpose(1, 2).reshape(BINS * WINDOW**2, -1)
        ridged = self.covariance + RIDGE * torch.eye(len(self.covariance))
        self.factor = torch.linalg.cholesky(ridged)

    def templates(self, features: Tensor, masks: Tensor) -> Tensor:
        """Filters [n, BINS, WINDOW, WINDOW] whose scores on centred maps have unit variance."""
        centred = ((features - self.mean) * masks).flatten(1)
        filters = torch.cholesky_solve(centred.T, self.factor).T.reshape(features.shape) * masks
        flat = filters.flatten(1)
        variance = (flat @ self.covariance * flat).sum(dim=1).clamp(min=1e-6)
        return filters / variance.sqrt()[:, None, None, None]
