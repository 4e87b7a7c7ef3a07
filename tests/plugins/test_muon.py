import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

torch = pytest.importorskip("torch")
from srr_plugins.learning.muon import orthogonalised  # noqa: E402


@given(st.integers(0, 99), st.sampled_from([(6, 40), (40, 6), (1, 9)]))
def test_a_step_keeps_the_singular_vectors_and_evens_out_their_values(seed, shape):
    matrix = np.random.default_rng(seed).normal(0, 10.0 ** (seed % 5 - 2), shape)
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    values = left.T @ orthogonalised(torch.from_numpy(matrix)).numpy() @ right.T
    np.testing.assert_allclose(values, np.diag(values.diagonal()), atol=1e-9)
    np.testing.assert_allclose(values.diagonal(), 1, atol=0.33)
