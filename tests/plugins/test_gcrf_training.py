import itertools
from pathlib import Path

import numpy as np
import pytest
from dense import photo, psnr
from skimage import data

import srr_core
from srr_core import IDENTITY, DataTerm, Grid, Lesson, Problem, SrrError
from srr_plugins.learning.captures import random_capture
from srr_plugins.learning.scenes import Dataset
from srr_plugins.modelfile import SHIPPED, load_model
from srr_plugins.priors.derivatives import FIRST
from srr_plugins.priors.gcrf.conditioning import TRANSFER_NUMBERS
from srr_plugins.priors.gcrf.samples import CalibratedCapture
from srr_plugins.solvers.chebyshev import Chebyshev

torch = pytest.importorskip("torch")
from srr_plugins.learning.solve import back_projected_residual, solve  # noqa: E402
from srr_plugins.priors.gcrf import losses, training  # noqa: E402

CAMERA = {"name": "camera", "blur": 0.4}
LINEAR = {"name": "gcrf", "model": "linear"}


@pytest.mark.parametrize("targets", [0, 1, 3])
def test_one_more_solve_gives_the_gradient_of_finite_differences(targets):
    rng = np.random.default_rng(0)
    grid = Grid.of((6, 6), 2)
    operator = srr_core.registry().create("degradation", CAMERA).operator(grid)
    term = [DataTerm(grid, operator, rng.standard_normal((6, 6)), rng.random((6, 6)))]
    inputs = [torch.tensor(rng.uniform(0.05, 0.3, (1, n, 12, 12))).float() for n in (1, 3, targets)]

    def loss(start, weights, towards):
        x = solve(term, (IDENTITY, *FIRST[:2]), 300, start, weights, towards if targets else None)
        return (x.double() ** 2).sum() + back_projected_residual(term, x).double().sum()

    for k in (1, 2) if targets else (1,):
        leaves = [x.clone().requires_grad_() for x in inputs]
        (gradient,) = torch.autograd.grad(loss(*leaves), leaves[k])
        step = gradient.sign() * 1e-3
        up, down = (loss(*inputs[:k], inputs[k] + s, *inputs[k + 1 :]) for s in (step, -step))
        assert float((gradient * step).sum()) == pytest.approx(float(up - down) / 2, rel=0.02)


@pytest.mark.parametrize("model", ["ideal", "linear"])
def test_training_and_running_compute_the_same_image(model):
    lesson, rng = Lesson([], Path(), scale=2), np.random.default_rng(1)
    capture = random_capture(Dataset([photo(256)], zoom=False), lesson, rng, True, generated=False)
    sample, network = CalibratedCapture(capture, rng).sample(rng, 12), training.load(model).eval()
    with torch.no_grad():
        trained = losses.unrolled(network, [sample])[0][0, 0].numpy()
    prior = srr_core.registry().create("prior", {"name": "gcrf", "model": model})
    context, camera = sample.context, sample.camera[:TRANSFER_NUMBERS]
    context.prepared = srr_core.Prepared(values={"ideal": True})
    context.state |= {"guide": sample.maps[None], "memory": camera.reshape(1, -1, 1, 1)}
    for context.round in range(1, len(network.rounds) + 1):
        problem = Problem(context.data, prior.terms(context), 12)
        context.estimate += Chebyshev().solution(problem, problem.residual(context.estimate))
    np.testing.assert_allclose(context.estimate - sample.truth, trained, atol=0.02)


def test_a_stopped_run_resumes_and_its_model_is_used(tmp_path):
    output, images = tmp_path / "mine", [data.camera(), data.brick()]
    lesson = {"scale": 2, "degradation": CAMERA, "noise": 5, "fresh": True}

    def stretch(steps, **changes):
        run = srr_core.train(LINEAR, images, output, **lesson | {"minutes": 60} | changes)
        taken = list(itertools.islice(run, steps))
        run.close()
        truth, told = photo(), {"degradation": CAMERA, "noise": 5}
        seen = srr_core.degrade(truth, 2, rng=0, **told)
        result = srr_core.super_resolve(seen, 2, prior={"name": "gcrf", "model": output}, **told)
        return taken, psnr(result.image, truth), load_model(output, "gcrf")[0]["steps"]

    _, before, _ = stretch(1)
    _, after, steps = stretch(30)
    assert steps == 31
    assert after > before + 0.1
    with pytest.raises(SrrError, match="other images or settings"):
        stretch(1, noise=9)
    (verdict, last), _, _ = stretch(5, minutes=1e-4)
    assert verdict.steps == 31
    assert last.done == 1
    assert set(last.figures) == {"this model, dB", "shipped model, dB"}
    assert [path.name for path in tmp_path.iterdir()] == ["mine"]


def test_fine_tuning_the_cascade_starts_from_the_shipped_one(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "_HELD_OUT", 8)
    *_, last = srr_core.train("gcrf", [data.camera()], tmp_path / "mine", minutes=1e-4)
    assert last.figures["this model, dB"] == pytest.approx(
        last.figures["shipped model, dB"], abs=0.1
    )
    files = (tmp_path / "mine", SHIPPED / "gcrf-default.npz")
    tuned, start = ({"name": "gcrf", "model": file} for file in files)
    ours, shipped = (
        srr_core.super_resolve(photo(32), 2, prior=p, uncertainty=True) for p in (tuned, start)
    )
    np.testing.assert_allclose(ours.image, shipped.image, atol=1.5)
    np.testing.assert_allclose(ours.uncertainty, shipped.uncertainty, rtol=0.1)


@pytest.mark.parametrize(("image", "cause"), [(np.ones((64, 64)), "blank"), (np.eye(9), "32 x 32")])
def test_useless_images_are_refused(tmp_path, image, cause):
    with pytest.raises(SrrError, match=cause):
        next(srr_core.train(LINEAR, [image], tmp_path / "mine"))
