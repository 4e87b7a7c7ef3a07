import re
from dataclasses import dataclass

import numpy as np
import pytest
from dense import psnr
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage
from skimage import data

import srr_core
from srr_core import DataSource, Loan, SrrError
from srr_plugins.priors.clone.prior import NO_MATCH, Clone
from srr_plugins.priors.robust import Tikhonov
from srr_plugins.sources import matching
from srr_plugins.sources.image import ImageSource

KNOWN = {"degradation": {"name": "camera", "blur": 0.3}, "noise": 1.5}
WHOLE = data.camera()[40:296, 130:386].astype(float)
TRUTH = WHOLE[32:224, 32:224]
FORMS = pytest.mark.parametrize("form", ["learned", "robust"])


def observe(truth, scale=4):
    return srr_core.degrade(truth, scale, rng=0, **KNOWN)


def retaken(whole):
    """Turned and darker, with another tone curve."""
    turned = ndimage.rotate(whole, 20, reshape=False, mode="reflect")
    return 0.6 * (turned.clip(0) / 255) ** 1.3


def run(observed, reference=None, form="learned", scale=4, **options):
    if reference is not None:
        options |= {"reference": reference, "prior": Clone(form=form)}
    return srr_core.super_resolve(observed, scale, **KNOWN | options)


OBSERVED, REFERENCE = observe(TRUTH), retaken(WHOLE)


@pytest.fixture(scope="module")
def alone():
    return run(OBSERVED).image


@pytest.fixture(scope="module")
def cloned():
    return run(OBSERVED, REFERENCE)


def test_the_result_carries_the_reference_and_the_trust(cloned, alone):
    assert psnr(cloned.image, TRUTH) > psnr(alone, TRUTH) + 5
    trust, aligned = (cloned.extras[name].data for name in ("trust", "reference"))
    assert trust.min() >= 0 and trust.max() <= 1 and trust.mean() > 0.8
    assert np.abs(aligned - TRUTH)[trust > 0.5].mean() < 3
    assert cloned.notices == ["Detail was borrowed from reference 1."]


def test_the_robust_form_gains_too(alone):
    assert psnr(run(OBSERVED, REFERENCE, "robust").image, TRUTH) > psnr(alone, TRUTH) + 5


def planted(whole):
    """Add squares of three input pixels to the sky, the coat and the busy camera."""
    whole, where = whole.copy(), np.zeros(whole.shape, bool)
    for row, col, contrast in ((50, 190, -25), (170, 50, 40), (118, 150, 70)):
        whole[row : row + 12, col : col + 12] += contrast
        where[row - 2 : row + 14, col - 2 : col + 14] = True
    return whole, ndimage.label(where[32:224, 32:224])[0]


@FORMS
@pytest.mark.parametrize("only_in", ["reference", "observation"])
def test_a_thing_in_one_picture_follows_the_observation(form, only_in):
    changed, labels = planted(WHOLE)
    thing = (changed - WHOLE)[32:224, 32:224]
    truth = TRUTH + thing * (only_in == "observation")
    reference = retaken(changed) if only_in == "reference" else REFERENCE
    result, base = run(observe(truth), reference, form), run(observe(truth)).image
    assert result.extras["trust"].data.mean() > 0.7
    for label in (1, 2, 3):
        near = labels == label
        assert result.extras["trust"].data[near & (thing != 0)].mean() < 0.05
        # The share of the thing that was added or taken away, against the run without a reference.
        share = np.sum(((result.image - base) * thing)[near]) / np.sum(thing[near] ** 2)
        assert abs(share) < 0.03


@pytest.mark.parametrize("reference", [data.coins(), np.zeros((50, 50)), OBSERVED, np.eye(2)])
def test_a_reference_without_detail_for_this_scene_changes_nothing(reference, alone):
    result = run(OBSERVED, reference)
    assert np.array_equal(result.image, alone)
    assert NO_MATCH in result.notices
    assert not result.extras["trust"].data.any()


def test_a_blurred_reference_does_not_blur_the_result(alone):
    result = run(OBSERVED, ndimage.gaussian_filter(REFERENCE, 2.5))
    assert psnr(result.image, TRUTH) > psnr(alone, TRUTH) - 0.1


@FORMS
def test_tiles_leave_no_seams(form):
    whole, tiled = (run(OBSERVED, REFERENCE, form, tile=tile).image for tile in (None, 24))
    assert np.abs(whole - tiled).max() < 0.5


def test_units_do_not_matter(cloned):
    result = run(OBSERVED * 200 + 5000, REFERENCE * 1e-4 + 3, noise=300)
    assert np.abs((result.image - 5000) / 200 - cloned.image).mean() < 0.05


def test_a_fractional_scale_colour_and_holes():
    observed = np.repeat(observe(TRUTH[:190, :190], 2.5)[..., None], 3, -1)
    observed[30:40, 30:40] = np.nan
    holed = np.where(np.indices(REFERENCE.shape)[0] < 60, np.nan, REFERENCE)
    result, base = (run(observed, r, scale=2.5, color=True) for r in (holed, None))
    assert np.array_equal(np.isnan(result.image), np.isnan(base.image))
    assert not result.extras["trust"].data[82:93, 82:93].any()
    ours, theirs = (np.nanmean((r.image[..., 0] - TRUTH[:190, :190]) ** 2) for r in (result, base))
    assert ours < 0.6 * theirs


def test_a_magnified_tile_serves_its_part_of_an_overview():
    truth = data.gravel()[:384, :384].astype(float)
    observed, tile = observe(truth), np.rot90(ndimage.zoom(truth[200:330, 60:190], 3))
    result, base = run(observed, tile), run(observed).image
    inner = np.s_[208:322, 68:182]
    assert psnr(result.image[inner], truth[inner]) > psnr(base[inner], truth[inner]) + 5
    assert np.abs(result.image - base)[:190].max() < 0.01


def test_a_large_field_is_aligned_in_blocks_without_a_seam():
    whole = np.hstack([data.gravel(), data.grass()]).astype(float)
    truth, corners = whole[20:300, 40:980], np.array([[0, 0], [0, 469], [139, 0], [139, 469]])
    source = ImageSource((whole,), corners, 2 * corners + [26, 22])
    one, two = (
        run(observe(truth, 2), scale=2, prior=Clone(Tikhonov(), source), workers=workers)
        for workers in (1, 2)
    )
    assert np.array_equal(one.image, two.image)
    assert one.extras["trust"].data[:, 460:480].mean() > 0.9
    misses = np.abs(one.extras["reference"].data - truth).mean(0)
    assert misses[460:480].max() < 1


def test_blocks_that_show_something_else_are_not_aligned(monkeypatch):
    truth = np.hstack([data.gravel(), data.grass()])[:200].astype(float)
    reference, shapes, align = truth.copy(), [], matching.align
    reference[:, 300:] = data.brick()[:200, :362].repeat(2, 1)
    monkeypatch.setattr(matching, "align", lambda *a: shapes.append(a[2].grid.shape) or align(*a))
    result = run(observe(truth, 2), scale=2, prior=Clone(Tikhonov(), ImageSource((reference,))))
    trust = result.extras["trust"].data
    assert len(shapes) == 1 and shapes[0][1] < 300
    assert trust[:, :280].mean() > 0.9 and trust[:, 320:].mean() < 0.01


def test_the_best_of_several_references_serves_each_place(alone):
    soft, left = ndimage.gaussian_filter(WHOLE, 1.5), np.indices(WHOLE.shape)[1] < 128
    halves = [np.where(left, WHOLE, soft), np.where(left, soft, WHOLE)]
    result = run(OBSERVED, [*halves, np.zeros((9, 9))])
    singly = max(psnr(run(OBSERVED, half).image, TRUTH) for half in halves)
    assert psnr(result.image, TRUTH) > singly + 2
    assert result.notices == [
        "Reference 3 did not match.",
        "Detail was borrowed from reference 1, reference 2.",
    ]


def test_a_lookalike_lends_little_of_its_own_detail(alone):
    other = data.gravel()[:192, :192].astype(float)
    detail = other - ndimage.gaussian_filter(other, 4)
    lookalike = ndimage.gaussian_filter(TRUTH, 4) + 0.7 * detail
    result = run(OBSERVED, ImageSource((lookalike,), POINTS, 4 * POINTS + 1.5))
    assert np.sum((result.image - alone) * detail) < 0.02 * np.sum(detail**2)
    assert psnr(result.image, TRUTH) > psnr(alone, TRUTH) - 0.02


def test_a_form_with_other_digits_does_not_rewrite_them():
    def form(digits):
        page, font = Image.new("L", (192, 192), 235), ImageFont.load_default(20)
        for (row, col), digit in np.ndenumerate(digits):
            ImageDraw.Draw(page).text((24 * col + 12, 24 * row + 12), str(digit), 25, font, "mm")
        return np.asarray(page, float)

    digits = np.random.default_rng(0).choice([0, 3, 5, 6, 9], (8, 8))
    changed = np.zeros((8, 8), bool)
    changed[1::3, 1::3] = True
    truth, other = form(digits), form(np.where(changed, 8, digits))
    result, base = run(observe(truth), other), run(observe(truth)).image
    strokes = np.abs(truth - other) > 60
    assert result.extras["trust"].data[strokes].max() < 0.05
    assert np.abs(result.image - base)[strokes].mean() < 1
    same = ~changed.repeat(24, 0).repeat(24, 1)
    assert np.std((result.image - truth)[same]) < 0.4 * np.std((base - truth)[same])


@pytest.mark.parametrize("estimate", [0.1, 0.5])
def test_an_estimated_blur_is_measured_from_the_reference(estimate, cloned):
    camera = {"name": "camera", "blur": estimate, "doubt": 0.16}
    result = run(OBSERVED, REFERENCE, degradation=camera)
    (blur,) = re.findall(r"blur of ([\d.]+)", " ".join(result.notices))
    assert abs(float(blur) - 0.3) < 0.04
    assert psnr(result.image, TRUTH) > psnr(cloned.image, TRUTH) - 1


@dataclass(frozen=True)
class Boaster(DataSource):
    name = "boaster"
    rows: int = 192

    def lend(self, observation):
        image = (data.brick()[: self.rows, :192] - observation.level) / observation.unit
        return Loan(image, np.ones_like(image))


def test_the_data_overrule_a_source_that_trusts_a_wrong_picture(alone):
    assert psnr(run(OBSERVED, Boaster()).image, TRUTH) > psnr(alone, TRUTH) - 0.05


POINTS = np.array([[5.0, 6], [8, 40], [41, 9], [38, 42]])
MIRRORED = (4 * POINTS + 33.5 + [[1, -2], [-2, 0], [0, 2], [2, 1]]) * [1, -1] + [0, 255]


def test_landmarks_align_what_features_cannot(alone, tmp_path):
    result = run(OBSERVED, ImageSource((WHOLE[:, ::-1],), POINTS, MIRRORED))
    assert psnr(result.image, TRUTH) > psnr(alone, TRUTH) + 5

    lines = [";".join(map(str, row)).replace(".", ",") for row in np.hstack([MIRRORED, POINTS])]
    file = tmp_path / "pairs.csv"
    text = "\r\n".join(["Reference_row;reference_column; row;column", *lines, ";;;"])
    file.write_text(text, "utf-8-sig", newline="")
    from_file = run(OBSERVED, ImageSource((WHOLE[:, ::-1],), pairs=file))
    assert np.array_equal(from_file.image, result.image)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "header"),
        ("x,y,x2,y2\n1,2,3,4", "header"),
        ("row,column,reference_row,reference_column\n1,5,2,3,4", "line 2"),
        ("row,column,reference_row,reference_column", "no points"),
        ('row,column,reference_row,reference_column\n1,2,"1,150",4', "thousands"),
    ],
)
def test_a_bad_file_of_pairs_is_explained(text, message, tmp_path):
    (tmp_path / "pairs.csv").write_text(text)
    with pytest.raises(SrrError, match=message):
        run(OBSERVED, ImageSource((WHOLE,), pairs=tmp_path / "pairs.csv"))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (ImageSource(), "no picture"),
        (ImageSource((np.zeros((5, 9, 9)),)), "single plane"),
        (ImageSource((np.full((9, 9), np.nan),)), "NaN"),
        (ImageSource((WHOLE,), POINTS), "both"),
        (ImageSource((WHOLE,), POINTS, MIRRORED[:3]), "same order"),
        (ImageSource((WHOLE,), MIRRORED, POINTS), "outside"),
        (ImageSource((WHOLE,), POINTS[:, [0, 0]], MIRRORED), "one line"),
        (ImageSource((WHOLE, WHOLE), POINTS, MIRRORED), "one reference"),
        (Boaster(100), "shapes"),
    ],
)
def test_bad_sources_are_explained(source, message):
    with pytest.raises(SrrError, match=message):
        run(OBSERVED, source)


@pytest.mark.parametrize("shape", [(1, 1), (1, 80), (9, 7)])
def test_tiny_images_work(shape):
    result = run(np.resize(OBSERVED, shape), WHOLE[:64, :64])
    assert np.isfinite(result.image).all() and NO_MATCH in result.notices


def test_too_large_a_result_is_refused(monkeypatch):
    monkeypatch.setattr(matching, "MAX_PIXELS", 1000)
    with pytest.raises(SrrError, match="Crop"):
        run(OBSERVED, REFERENCE)


def test_fine_tuning_writes_a_model_that_runs(tmp_path, cloned):
    pytest.importorskip("torch")
    pytest.importorskip("onnx")
    model = tmp_path / "mine.npz"
    *_, last = srr_core.train("clone", data.camera(), model, minutes=1e-4, scale=4, noise=2)
    assert last.steps == 1 and abs(last.gain) < 0.5
    assert last.figures["this model, dB over the base"] > 0
    image = run(OBSERVED, prior=Clone(source=ImageSource((REFERENCE,)), model=model)).image
    # One small step away from the shipped weights.
    assert 0 < np.abs(image - cloned.image).mean() < 0.05
