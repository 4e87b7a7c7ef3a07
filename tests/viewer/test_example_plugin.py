from dense import photo
from numpy.testing import assert_allclose

import srr_core


def test_the_installed_example_gets_forms_and_runs(example_plugin, viewer, dock, run):
    truth = photo(48)
    seen = srr_core.degrade(truth, 2, degradation="tent", noise=5, rng=0)
    viewer.add_image(truth, name="sharp")
    viewer.add_image(seen, name="seen")
    widget = dock(prior="clone")
    clone = widget.form.prior.editors[0].form.editors
    base = clone["base"].editors[0]
    for form, name, fields in [
        (widget.form.degradation, "tent", {}),
        (widget.form.solver, "heavy-ball", {"momentum": 0.6}),
        (base, "denoised", {"denoiser": "median", "strength": 0.2}),
        (clone["source"], "same-field", {"picture": truth}),
    ]:
        form.choose(name, {})
        assert list(form.form.editors) == list(fields)
        for field, value in fields.items():
            form.form.editors[field].set(value)
    prior = {
        "name": "clone",
        "base": {"name": "denoised", "denoiser": "median", "strength": 0.2},
        "source": {"name": "same-field", "picture": truth},
    }
    solver = {"name": "heavy-ball", "momentum": 0.6}
    expected = srr_core.super_resolve(seen, 2, degradation="tent", prior=prior, solver=solver)
    assert_allclose(run(widget)[0].data, expected.image, atol=1e-3)
