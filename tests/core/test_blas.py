from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import dask.array as da
import numpy as np
import pytest
import scipy.linalg  # noqa: F401  # It brings a BLAS of its own.
from threadpoolctl import threadpool_info

from srr_core import Prior, single_threaded, super_resolve
from srr_plugins.degradations.camera import Camera


def threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.fixture
def own():
    if threads() <= {1}:
        pytest.skip("this BLAS has no threads to limit")
    return threads()


def test_the_limit_holds_until_the_last_caller_leaves(own):
    first, second = single_threaded(), single_threaded()
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        one.submit(first.__enter__).result()
        other.submit(second.__enter__).result()
        assert one.submit(threads).result() == {1}
        one.submit(first.__exit__, None, None, None).result()
        assert other.submit(threads).result() == {1}
        other.submit(second.__exit__, None, None, None).result()
        assert threads() == own


@pytest.mark.parametrize("kind", [np.asarray, da.from_array])
def test_estimates_and_tiles_have_one_thread_and_the_user_gets_theirs_back(kind, own):
    seen, whole = {}, []

    class Watching(Camera):
        def prepare(self, sample):
            seen["estimate"] = threads()
            return super().prepare(sample)

    @dataclass(frozen=True)
    class Watcher(Prior):
        name = "watcher"

        def prepare(self, observation):
            whole.append(threads())
            return super().prepare(observation)

        def terms(self, context):
            seen["tile"] = threads()
            return []

    image = kind(np.random.default_rng(0).random((24, 24)))
    np.asarray(super_resolve(image, 2, degradation=Watching(), prior=Watcher()).image)
    assert seen == {"estimate": {1}, "tile": {1}}
    assert whole == [{1}]
    assert threads() == own
