from dataclasses import dataclass

import dask.array as da
import numpy as np
import pytest
import scipy.linalg  # noqa: F401  # It brings a BLAS of its own.
from threadpoolctl import threadpool_info, threadpool_limits

from srr_core import Prior, single_threaded, super_resolve
from srr_plugins.degradations.camera import Camera


def threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.fixture(autouse=True)
def two_threads():
    with threadpool_limits(2, "blas"):
        if threads() != {2}:
            pytest.skip("this BLAS has no threads that can be set")
        yield


def test_the_last_to_leave_lifts_the_limit():
    first, second = single_threaded(), single_threaded()
    first.__enter__(), second.__enter__()
    first.__exit__(None, None, None)
    assert threads() == {1}
    second.__exit__(None, None, None)
    assert threads() == {2}


@pytest.mark.parametrize("kind", [np.asarray, da.from_array])
def test_estimates_and_tiles_have_one_thread_and_the_user_gets_theirs_back(kind):
    seen = {}

    class Watching(Camera):
        def prepare(self, sample):
            seen["estimate"] = threads()
            return super().prepare(sample)

    @dataclass(frozen=True)
    class Watcher(Prior):
        name = "watcher"

        def terms(self, context):
            seen["tile"] = threads()
            return []

    image = kind(np.random.default_rng(0).random((24, 24)))
    np.asarray(super_resolve(image, 2, degradation=Watching(), prior=Watcher()).image)
    assert seen == {"estimate": {1}, "tile": {1}}
    assert threads() == {2}
