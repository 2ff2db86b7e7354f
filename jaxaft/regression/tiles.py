"""Puts a design on the device, for many fits that differ only in their masks and weights."""

import numpy as np

from jaxaft import batching, core
from jaxaft.core.problem import Problem, prepare
from jaxaft.design import Arrays, Design
from jaxaft.regression.collinearity import find_resolution

_FEW_ROWS = 2**14


def _prepare(arrays: Arrays, dist: core.Distribution, scale: float | None) -> Problem:
    return prepare(arrays.for_core(), dist, scale)


def prepare_tiles(
    design: Design, dist: core.Distribution, *, spare_column: bool = False
) -> tuple[Problem, batching.Layout]:
    """Call it with 64-bit types enabled. The rows that pad the problem must get a weight of 0."""
    arrays, weights = design.pooled
    if spare_column:
        arrays = arrays.with_covariates(x=np.pad(arrays.covariates.x, [(0, 0), (0, 1)]))
    rows = batching.padded_rows(16 * -(-len(weights) // 16), sizes_per_doubling=16)
    problem = batching.one_off(_prepare, 1, is_small=rows <= _FEW_ROWS)(
        arrays.padded(rows), dist, design.spec.fixed_scale
    )
    if resolution := find_resolution(arrays.covariates.x):
        problem = problem._replace(pairs=None, resolution=np.float64(resolution))
    size = len(problem.coordinates.start)
    return problem, tile_layout(problem, dist, size if problem.pairs is None else 2, size)


def tile_layout(
    problem: Problem, dist: core.Distribution, per_row: int, size: int
) -> batching.Layout:
    """For lanes that hold `per_row` values a row, and `size` parameters."""
    # An integral holds each node's value and derivatives, and a lane takes far longer.
    per_row += 64 * (dist.nodes - 1) + 8 * (
        problem.y.sampling.nodes - 1 if problem.y.sampling else 0
    )
    return batching.choose_layout(8 * (per_row * len(problem.design) + size**2))
