import itertools

import numpy as np
import pytest
from skimage import data

import srr_core
from srr_core import DataTerm, Grid, Observation
from srr_plugins.degradations.camera import Camera
from srr_plugins.priors.face.prior import Face
from srr_plugins.sources.image import ImageSource

CAMERA = Camera(0.3)
SHARP = srr_core.read_grey(data.astronaut()[20:220, 124:324])
OBSERVED = srr_core.degrade(SHARP, 4, degradation=CAMERA, noise=2, rng=0) / 2


class Cancelled(Exception):
    pass


def cancelled_after(patience, workers=1):
    calls = itertools.count()

    def checkpoint():
        if next(calls) >= patience:
            raise Cancelled

    def read(part):
        values = np.pad(OBSERVED, 50, constant_values=np.nan)
        rows, cols = np.ix_(part.rows, part.cols)
        return DataTerm.of(part, CAMERA.operator(part), values[rows + 50, cols + 50], 1, np.True_)

    grid = Grid.of(OBSERVED.shape, 4)
    return Observation(grid, CAMERA, 1, 0, 1, read, checkpoint=checkpoint, workers=workers)


@pytest.mark.parametrize("step", [ImageSource((SHARP,)).lend, Face().borrow])
@pytest.mark.parametrize("patience", [1, 12])
def test_a_whole_image_step_stops_midway(step, patience):
    with pytest.raises(Cancelled):
        step(cancelled_after(patience))


@pytest.mark.parametrize("workers", [1, 3])
def test_threads_keep_the_order_and_start_nothing_once_cancelled(workers):
    assert list(cancelled_after(9, workers).map(str, range(9))) == list("012345678")
    started = []
    with pytest.raises(Cancelled):
        list(cancelled_after(5, workers).map(started.append, range(99)))
    assert len(started) <= 5
