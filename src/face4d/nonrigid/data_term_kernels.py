"""Compiled loops of the dense data term, which `data_term` defines.

The samples are processed one tile at a time, with one SIMD lane per triangle (see `sample_tiles`).
A first pass over the tile's rows computes the residuals and each triangle's robust scale. A second
pass accumulates the reweighted gradient and Hessian.

Displacements in mm are added to pixel coordinates, which relies on the 1 mm pixels of `VIEW_GRID`.
"""

from typing import Any

import numpy as np

from face4d.nonrigid.frontal_view import DEPTH, LUMINANCE
from face4d.nonrigid.sample_tiles import LANES
from face4d.utils.jit import jit_fastmath, jit_inline_fastmath

# These are compile-time constants because the compiler folds them into the innermost loops. As
# arguments, they could change the speed and the rounding of that fast-math code.
MIN_FORESHORTENING = np.float32(0.6)
"""A sample is invalid unless the scanner sees more than this fraction of its frontal area."""
INVALID_SAMPLE_LOSS = 4.0
"""An invalid sample costs about as much as a depth residual of exp(4 / 2) noise scales."""
MAX_SQUARED_RESIDUAL = np.float32(1e3)
"""The loss is truncated at this residual, in squared noise scales."""
PHOTOMETRIC_DEPTH_SCALE_MM = np.float32(3.0)
"""The point-to-plane distance at which a sample's photometric weight is halved."""

_HESSIAN_ENTRIES = ((0, 0), (0, 1), (0, 2), (1, 1), (1, 2), (2, 2))
"""The upper triangle of a symmetric 3 by 3 matrix."""
_DERIVATIVE_COUNT = 3 + len(_HESSIAN_ENTRIES)
"""Derivatives are packed as the negative gradient, followed by `_HESSIAN_ENTRIES`."""
_RESIDUALS_DTYPE = np.dtype(
    [
        ("view_cosine", "f4", LANES),  # between normal and view direction; 0 if invalid
        ("distance", "f4", LANES),  # point-to-plane, in mm
        ("luminance", "f4", LANES),
        ("normal", "f4", (3, LANES)),  # negative Jacobian of the distance
        ("luminance_jacobian", "f4", (2, LANES)),  # negative, along x and y
    ]
)
"""The residuals and Jacobians of one row of samples."""
_WORKSPACE_DTYPE = np.dtype(
    [
        ("displacement", "f4", (3, 3, LANES)),  # corner, axis
        ("subpixel", "f4", (2, LANES)),  # fractional column and row
        ("depth", "f4", LANES),  # of the displaced sample; NaN outside the image
        ("pixel_index", "u4", LANES),
        ("neighbors", "f4", (2, 2, LANES)),  # the four surrounding pixels, by row and column
        ("valid_count", "f4", LANES),
        ("weight", "f4", (2, LANES)),  # by channel: the weight of the triangle's loss
        ("loss_product", "f8", (2, LANES)),  # by channel: exp of the triangle's summed loss
        ("variance", "f4", (2, LANES)),  # by channel: the triangle's squared residual scale
        ("row_derivatives", "f4", (_DERIVATIVE_COUNT, LANES)),
        ("corner_derivatives", "f4", (3, _DERIVATIVE_COUNT, LANES)),
    ]
)
"""Scratch memory for one tile. Fixed shapes let the compiler vectorize the loops over lanes."""
_ZERO, _HALF, _ONE, _NAN = np.array([0, 0.5, 1, np.nan], np.float32)


@jit_fastmath
def linearize_samples(
    tiles: np.ndarray,
    rows: np.ndarray,
    sample_counts: np.ndarray,
    displacement: np.ndarray,
    image: np.ndarray,
    view_direction: tuple[float, float, float],
    noise_scales: tuple[float, float],
    weights: tuple[float, float],
    color_weights: np.ndarray,
) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
    """Accumulate the cost, gradient and Gauss-Newton Hessian of all samples.

    Parameters
    ----------
    tiles, rows, sample_counts
        The fields of `TiledSamples`.
    displacement
        Shape (control_vertex, 3), in mm.
    image
        One level of the frame's view, of shape (channel, row, column).
    view_direction
        The unit vector toward the scanner.
    noise_scales, weights
        The scale and the weight of the loss, for `DEPTH` and for `LUMINANCE`.
    color_weights
        Shape (control_triangle,): a factor on each triangle's `LUMINANCE` weight.

    Returns
    -------
    tuple
        The fields of `Linearization`.
    """
    derivatives = np.zeros((len(displacement), _DERIVATIVE_COUNT), np.float32)
    statistics = np.zeros((len(sample_counts), 2), np.float32)
    residuals = np.zeros(sample_counts.max(), _RESIDUALS_DTYPE)
    workspace = np.empty(1, _WORKSPACE_DTYPE)
    depths, luminances, cost = image[DEPTH].ravel(), image[LUMINANCE].ravel(), 0.0
    _, height, width = image.shape
    for tile_index in range(len(tiles)):
        tile = tiles[tile_index]
        tile_rows = range(tile.start_row, tile.stop_row)
        _initialize_tile(tile, displacement, workspace[0])
        _gather_weights(tile, weights, color_weights, workspace[0])
        for row in tile_rows:
            row_residuals = residuals[row - tile_rows.start]
            _project_samples(rows[row], height, width, workspace[0])
            _gather_neighbors(depths, width, workspace[0])
            _compute_depth_residuals(rows[row], view_direction, workspace[0], row_residuals)
            if weights[LUMINANCE]:
                _gather_neighbors(luminances, width, workspace[0])
                _compute_photometric_residuals(rows[row], workspace[0], row_residuals)
            _accumulate_loss(row_residuals, noise_scales, workspace[0])
        cost += _reduce_triangles(tile, noise_scales, workspace[0], statistics)
        for row in tile_rows:
            row_residuals = residuals[row - tile_rows.start]
            _accumulate_derivatives(rows[row], row_residuals, workspace[0])
        _scatter_derivatives(tile, workspace[0], derivatives)

    hessian = np.empty((len(displacement), 3, 3), np.float32)
    for entry, (i, j) in enumerate(_HESSIAN_ENTRIES):
        for vertex in range(len(displacement)):
            hessian[vertex, i, j] = hessian[vertex, j, i] = derivatives[vertex, 3 + entry]
    return cost, derivatives[:, :3].copy(), hessian, statistics


@jit_inline_fastmath
def _initialize_tile(tile: Any, displacement: np.ndarray, workspace: Any) -> None:
    """Gather the displacement of the triangles' corners, and reset the accumulators."""
    for corner in range(3):
        for lane in range(LANES):
            vertex = tile.corners[corner, lane]
            for axis in range(3):
                workspace.displacement[corner, axis, lane] = displacement[vertex, axis]
        for entry in range(_DERIVATIVE_COUNT):
            for lane in range(LANES):
                workspace.corner_derivatives[corner, entry, lane] = 0
    for lane in range(LANES):
        workspace.valid_count[lane] = 0
        workspace.loss_product[DEPTH, lane] = workspace.loss_product[LUMINANCE, lane] = 1


@jit_inline_fastmath
def _gather_weights(
    tile: Any, weights: tuple[float, float], color_weights: np.ndarray, workspace: Any
) -> None:
    """Gather each triangle's weight in both channels. A padding lane has no samples to weight."""
    for lane in range(LANES):
        workspace.weight[DEPTH, lane] = weights[DEPTH]
        workspace.weight[LUMINANCE, lane] = weights[LUMINANCE] * color_weights[tile.triangles[lane]]


@jit_inline_fastmath
def _displace_coordinate(samples: Any, workspace: Any, axis: int, lane: int) -> float:
    """Return one coordinate of a sample, plus the interpolated displacement of its corners."""
    coordinate = samples.position[axis, lane]
    for corner in range(3):
        coordinate += samples.barycentric[corner, lane] * workspace.displacement[corner, axis, lane]
    return coordinate


@jit_inline_fastmath
def _project_samples(samples: Any, height: int, width: int, workspace: Any) -> None:
    """Compute the pixel coordinates and the depth of the displaced samples."""
    last_row, last_column = np.float32(height - 1), np.float32(width - 1)
    for lane in range(LANES):
        x = _displace_coordinate(samples, workspace, 0, lane)
        y = _displace_coordinate(samples, workspace, 1, lane)
        depth = _displace_coordinate(samples, workspace, 2, lane)
        is_inside = (x >= _ZERO) & (x < last_column) & (y >= _ZERO) & (y < last_row)
        x, y = (x, y) if is_inside else (_ZERO, _ZERO)
        column, row = np.floor(x), np.floor(y)
        workspace.subpixel[0, lane], workspace.subpixel[1, lane] = x - column, y - row
        workspace.pixel_index[lane] = np.int32(row * np.float32(width) + column)
        workspace.depth[lane] = depth if is_inside else _NAN


@jit_inline_fastmath
def _gather_neighbors(pixels: np.ndarray, width: int, workspace: Any) -> None:
    """Load the four pixels around each sample. This is separate because it cannot be vectorized."""
    for lane in range(LANES):
        index = workspace.pixel_index[lane]
        for i in range(2):
            for j in range(2):
                workspace.neighbors[i, j, lane] = pixels[np.uint64(index + i * width + j)]


@jit_inline_fastmath
def _interpolate_bilinear(workspace: Any, lane: int) -> tuple[float, float, float]:
    """Return the interpolated value of the gathered pixels, and its x and y derivatives."""
    tx, ty = workspace.subpixel[0, lane], workspace.subpixel[1, lane]
    lower, upper = workspace.neighbors[0, 0, lane], workspace.neighbors[1, 0, lane]
    lower_dx = workspace.neighbors[0, 1, lane] - lower
    upper_dx = workspace.neighbors[1, 1, lane] - upper
    lower, upper = lower + tx * lower_dx, upper + tx * upper_dx
    return lower + ty * (upper - lower), lower_dx + ty * (upper_dx - lower_dx), upper - lower


@jit_inline_fastmath
def _compute_depth_residuals(
    samples: Any, view_direction: tuple[float, float, float], workspace: Any, residuals: Any
) -> None:
    """Compute point-to-plane distances. Normals average the neutral and the frame's gradient."""
    view_x, view_y = np.float32(view_direction[0]), np.float32(view_direction[1])
    view_z = np.float32(view_direction[2])
    for lane in range(LANES):
        depth, dx, dy = _interpolate_bilinear(workspace, lane)
        rest_dx, rest_dy = samples.depth_gradient[0, lane], samples.depth_gradient[1, lane]
        nz = _ONE / np.sqrt(_ONE + max(dx * dx + dy * dy, rest_dx * rest_dx + rest_dy * rest_dy))
        foreshortening = min(view_z - view_x * rest_dx - view_y * rest_dy, _ONE)
        distance = (depth - workspace.depth[lane]) * nz
        is_valid = (foreshortening > MIN_FORESHORTENING) & ~np.isnan(distance)
        distance, nz, dx, dy = (distance, nz, dx, dy) if is_valid else (_ZERO, _ZERO, _ZERO, _ZERO)
        residuals.view_cosine[lane], residuals.distance[lane] = foreshortening * nz, distance
        residuals.normal[0, lane] = -_HALF * (dx + rest_dx) * nz
        residuals.normal[1, lane] = -_HALF * (dy + rest_dy) * nz
        residuals.normal[2, lane] = nz


@jit_inline_fastmath
def _compute_photometric_residuals(samples: Any, workspace: Any, residuals: Any) -> None:
    """Compute luminance differences. Jacobians average the neutral and the frame's gradient."""
    for lane in range(LANES):
        luminance, dx, dy = _interpolate_bilinear(workspace, lane)
        residuals.luminance[lane] = luminance - samples.luminance[lane]
        residuals.luminance_jacobian[0, lane] = -_HALF * (dx + samples.luminance_gradient[0, lane])
        residuals.luminance_jacobian[1, lane] = -_HALF * (dy + samples.luminance_gradient[1, lane])


@jit_inline_fastmath
def _accumulate_loss(residuals: Any, noise_scales: tuple[float, float], workspace: Any) -> None:
    """Multiply the arguments of the Cauchy loss, so that each triangle needs only one logarithm."""
    depth_noise = np.float32(noise_scales[DEPTH])
    luminance_noise = np.float32(noise_scales[LUMINANCE])
    for lane in range(LANES):
        valid = _ONE if residuals.view_cosine[lane] > _ZERO else _ZERO
        distance = residuals.distance[lane] / depth_noise
        difference = residuals.luminance[lane] / luminance_noise
        workspace.valid_count[lane] += valid
        workspace.loss_product[DEPTH, lane] *= _ONE + min(distance * distance, MAX_SQUARED_RESIDUAL)
        workspace.loss_product[LUMINANCE, lane] *= _ONE + valid * min(
            difference * difference, MAX_SQUARED_RESIDUAL
        )


@jit_inline_fastmath
def _reduce_triangles(
    tile: Any, noise_scales: tuple[float, float], workspace: Any, statistics: np.ndarray
) -> float:
    """Return the tile's cost, and set each variance to the geometric mean of noise**2 + r**2."""
    cost = 0.0
    for lane in range(LANES):
        valid_count = workspace.valid_count[lane]
        weights = workspace.weight[DEPTH, lane], workspace.weight[LUMINANCE, lane]
        invalid_count = tile.sample_counts[lane] - valid_count
        cost += INVALID_SAMPLE_LOSS * invalid_count * (weights[DEPTH] + weights[LUMINANCE] / 2)
        for channel in range(2):
            workspace.variance[channel, lane] = noise_scales[channel] ** 2
            if valid_count and weights[channel]:
                # The product overflows to infinity in a very large triangle.
                loss = np.log(min(workspace.loss_product[channel, lane], 1e300))
                workspace.variance[channel, lane] *= np.exp(np.float32(loss) / valid_count)
                cost += weights[channel] * loss
        if valid_count:
            statistics[tile.triangles[lane], 0] = valid_count
            statistics[tile.triangles[lane], 1] = np.sqrt(workspace.variance[DEPTH, lane])
    return cost / 2


@jit_inline_fastmath
def _accumulate_derivatives(samples: Any, residuals: Any, workspace: Any) -> None:
    """Add one row's reweighted gradient and Hessian to the corners, by barycentric weight."""
    for lane in range(LANES):
        view_cosine = residuals.view_cosine[lane]
        distance, difference = residuals.distance[lane], residuals.luminance[lane]
        depth_variance = workspace.variance[DEPTH, lane] + _HALF * distance * distance
        luminance_variance = workspace.variance[LUMINANCE, lane] + _HALF * difference * difference
        luminance_variance *= _ONE + (distance / PHOTOMETRIC_DEPTH_SCALE_MM) ** 2
        w_depth = workspace.weight[DEPTH, lane] * view_cosine * view_cosine / depth_variance
        w_luminance = workspace.weight[LUMINANCE, lane] * view_cosine / luminance_variance
        nx, ny, nz = residuals.normal[0, lane], residuals.normal[1, lane], residuals.normal[2, lane]
        jx, jy = residuals.luminance_jacobian[0, lane], residuals.luminance_jacobian[1, lane]
        workspace.row_derivatives[0, lane] = w_depth * nx * distance + w_luminance * jx * difference
        workspace.row_derivatives[1, lane] = w_depth * ny * distance + w_luminance * jy * difference
        workspace.row_derivatives[2, lane] = w_depth * nz * distance
        workspace.row_derivatives[3, lane] = w_depth * nx * nx + w_luminance * jx * jx
        workspace.row_derivatives[4, lane] = w_depth * nx * ny + w_luminance * jx * jy
        workspace.row_derivatives[5, lane] = w_depth * nx * nz
        workspace.row_derivatives[6, lane] = w_depth * ny * ny + w_luminance * jy * jy
        workspace.row_derivatives[7, lane] = w_depth * ny * nz
        workspace.row_derivatives[8, lane] = w_depth * nz * nz
    for entry in range(_DERIVATIVE_COUNT):
        for lane in range(LANES):
            derivative = workspace.row_derivatives[entry, lane]
            for corner in range(3):
                barycentric = samples.barycentric[corner, lane]
                workspace.corner_derivatives[corner, entry, lane] += barycentric * derivative


@jit_inline_fastmath
def _scatter_derivatives(tile: Any, workspace: Any, derivatives: np.ndarray) -> None:
    """Add the sums at the triangles' corners to the control vertices."""
    for corner in range(3):
        for lane in range(LANES):
            vertex = tile.corners[corner, lane]
            for entry in range(_DERIVATIVE_COUNT):
                derivatives[vertex, entry] += workspace.corner_derivatives[corner, entry, lane]
