"""Kernels over a face's height map. Each works in arrays that its caller provides."""

import numpy as np

from fas_sdk.vision.jit import inner_kernel, kernel

_F = np.float32
_NEAR_M, _FAR_M = _F(0.12), _F(0.09)  # beyond these heights lies something other than the face
_OUTLIER_M = _F(0.012)
_TERMS = 6  # of a quadric


@kernel
def fit(
    depth: np.ndarray,
    distance: float,
    width: int,
    in_core: np.ndarray,
    basis: np.ndarray,
    line: np.ndarray,
    system: np.ndarray,
    maps: np.ndarray,
) -> tuple[float, float, float]:
    """Fill the first three of six `maps`, as `Geometry` has them. Returns `_spreads` over the core."""
    height, residual, support, samples, weights, shares = maps[0], maps[1], maps[2], maps[3], maps[4], maps[5]
    _sample_heights(depth, _F(distance), samples, weights)
    _blur(samples, width, line, height)
    _blur(weights, width, line, shares)
    _drop_outliers(samples, weights, height, shares)
    _blur(samples, width, line, height)
    _blur(weights, width, line, shares)
    _weighted_mean(height, shares, support)

    # Smoothing the residual, not the height, keeps a steep sheet's holes and edges from looking like relief.
    _subtract_quadric(samples.ravel(), weights.ravel(), in_core, basis, system)
    _blur(samples, width, line, residual)
    _weighted_mean(residual, shares, support)
    return _spreads(samples.ravel(), residual.ravel(), weights.ravel())


@kernel
def write_levels(
    maps: np.ndarray, width: int, line: np.ndarray, work: np.ndarray, planes: np.ndarray
) -> None:
    """Height, residual and detail as uint8. The last two spend most levels on the first few millimetres."""
    _blur(maps[1], width, line, work[0])
    _blur(maps[2], width, line, work[1])
    height, residual, support = maps[0].ravel(), maps[1].ravel(), maps[2].ravel()
    sums, shares = work[0].ravel(), work[1].ravel()
    for plane in range(3):
        out = planes[plane].ravel()
        for at in range(out.size):
            if plane == 0:
                level = (height[at] * _F(1700) + _F(153)) * support[at]
            elif plane == 1:
                level = residual[at] / (abs(residual[at]) + _F(0.008)) * _F(160) + _F(128)
            else:
                detail = (residual[at] - sums[at] / (shares[at] + _F(1e-6))) * support[at]
                level = detail / (abs(detail) + _F(0.003)) * _F(160) + _F(128)
            level = level if level > _F(0) else _F(0)
            out[at] = np.int32(level if level < _F(255) else _F(255))


@inner_kernel
def _blur(image: np.ndarray, width: int, line: np.ndarray, out: np.ndarray) -> None:
    """`cv2.blur` of a square image with an odd `width`, at a fraction of its cost. `line` is scratch."""
    size, reach = len(image), np.uint64(width // 2)
    for y in range(size):
        for x in range(line.size):
            line[x] = 0
        for tap in range(width):
            row = np.uint64(size - 1 - abs(size - 1 - abs(y + tap - width // 2)))
            for x in range(size):
                line[np.uint64(x) + reach] += image[row, x]
        for x in range(width // 2):
            line[x], line[size + width - 2 - x] = line[width - 1 - x], line[size - 1 + x]
        for x in range(size):
            out[y, x] = 0
        for tap in range(width):
            for x in range(size):
                out[y, x] += line[x + tap] * _F(1 / (width * width))


@inner_kernel
def _sample_heights(depth: np.ndarray, distance: float, heights: np.ndarray, weights: np.ndarray) -> None:
    """Height is linear in disparity, so any plane stays exactly flat. Holes and far things weigh 0."""
    for y in range(len(depth)):
        for x in range(len(depth)):
            z = depth[y, x]
            is_face = (z > 0) & (distance - z > -_FAR_M) & (distance - z < _NEAR_M)
            heights[y, x] = distance * (distance - z) / z if is_face else _F(0)
            weights[y, x] = is_face


@inner_kernel
def _drop_outliers(heights: np.ndarray, weights: np.ndarray, sums: np.ndarray, shares: np.ndarray) -> None:
    """Take out specks: samples that stand alone, or far from their neighbours."""
    for y in range(len(heights)):
        for x in range(len(heights)):
            share = shares[y, x]
            keep = _F((share >= _F(0.45)) & (abs(heights[y, x] * share - sums[y, x]) <= _OUTLIER_M * share))
            heights[y, x] *= keep
            weights[y, x] *= keep


@inner_kernel
def _weighted_mean(sums: np.ndarray, shares: np.ndarray, support: np.ndarray) -> None:
    """Turn blurred samples into their means, where there are enough of them."""
    for y in range(len(sums)):
        for x in range(len(sums)):
            is_enough = shares[y, x] > _F(0.3)
            sums[y, x] = sums[y, x] / shares[y, x] if is_enough else _F(0)
            support[y, x] = is_enough


@inner_kernel
def _subtract_quadric(
    heights: np.ndarray, weights: np.ndarray, in_core: np.ndarray, basis: np.ndarray, system: np.ndarray
) -> None:
    """Fit the flat samples of the core by least squares, and zero `weights` outside it. `system` is 6x7."""
    for i in range(_TERMS):
        for j in range(i, _TERMS + 1):
            other = heights if j == _TERMS else basis[j]
            total = _F(1e-3 if i == j else 0)
            for at in range(heights.size):
                total += weights[at] * in_core[at] * basis[i, at] * other[at]
            system[i, j] = total
            if j < _TERMS:
                system[j, i] = total
    for i in range(_TERMS):  # Gauss-Jordan: the matrix is positive definite, and needs no pivoting
        for row in range(_TERMS):
            factor = 0.0 if row == i else system[row, i] / system[i, i]
            for j in range(_TERMS + 1):
                system[row, j] -= factor * system[i, j]
    for i in range(_TERMS):
        coefficient = _F(system[i, _TERMS] / system[i, i])
        for at in range(heights.size):
            heights[at] -= coefficient * basis[i, at] * weights[at]
    for at in range(weights.size):
        weights[at] *= in_core[at]


@inner_kernel
def _spreads(samples: np.ndarray, smooth: np.ndarray, fitted: np.ndarray) -> tuple[float, float, float]:
    """Over the flat samples that were fitted: their count, and the RMS of `smooth` and of the rest."""
    count = relief = noise = _F(0)
    for at in range(samples.size):
        count += fitted[at]
        relief += fitted[at] * smooth[at] * smooth[at]
        noise += fitted[at] * (samples[at] - smooth[at]) * (samples[at] - smooth[at])
    divisor = count if count > 1 else _F(1)
    return np.float64(count), np.sqrt(relief / divisor), np.sqrt(noise / divisor)
