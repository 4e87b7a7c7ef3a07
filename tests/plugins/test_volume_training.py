"""The volume prior's training, and the graph that it exports."""

import numpy as np
import pytest

from srr_core import Example, Lesson
from srr_plugins.modelfile import load_model, locate
from srr_plugins.networks import open_networks
from srr_plugins.priors.volume.prior import Volume

torch = pytest.importorskip("torch")


def test_the_shipped_graph_is_the_shipped_weights_and_beats_its_input():
    from srr_plugins.learning.fit import restore
    from srr_plugins.priors.volume.network import Network
    from srr_plugins.priors.volume.simulation import draw

    network, sample = Network(), draw(np.random.default_rng(3), ())[0]
    restore(network, load_model(locate("default", "volume"), "volume", "weights/")[1])
    voxels = np.moveaxis(sample["voxels"], -1, 1).astype(np.float32)
    inputs = {"maps": voxels[:, :-2].copy(), "psf": sample["psf"].reshape(1, -1, 1, 1)}
    (correction,) = open_networks("default", "volume").run("network", **inputs)
    expected = network(*map(torch.from_numpy, inputs.values())).detach().numpy()
    np.testing.assert_allclose(correction, expected, atol=1e-3 * expected.std(), rtol=1e-3)
    answer, amplitude = voxels[:, -2], voxels[:, -1]
    error = (correction[:, 0] - answer) * amplitude
    assert np.mean(error**2) < np.mean((answer * amplitude) ** 2)


def test_the_volumes_of_a_batch_do_not_see_each_other():
    from srr_plugins.priors.volume.features import CHANNELS, PSF_NUMBERS
    from srr_plugins.priors.volume.network import Network

    network, maps, psf = Network(), torch.randn(12, CHANNELS, 16, 16), torch.randn(2, PSF_NUMBERS)
    apart = torch.cat([network(maps[:6], psf[:1]), network(maps[6:], psf[1:])])
    torch.testing.assert_close(network(maps, psf), apart)


def test_a_moment_of_training_writes_another_model(tmp_path, monkeypatch):
    monkeypatch.setattr("srr_plugins.priors.volume.training._HELD_OUT", 1)
    stack = np.random.default_rng(0).random((20, 50, 50))
    lesson = Lesson([Example("stack", stack)], tmp_path / "tuned.npz", minutes=1e-4)
    assert list(Volume().train(lesson))[-1].done == 1
    tuned, shipped = (
        load_model(locate(model, "volume"), "volume", "weights/")[1]["head.matrix"]
        for model in (lesson.output, "default")
    )
    assert 0 < np.abs(tuned - shipped).max() < 0.01
    assert "network" in open_networks(lesson.output, "volume")
