"""What the timing benchmark runs. File names are those that `timing_inputs.make` knows."""

from dataclasses import dataclass

from timing_inputs import FACE

SIZES = (64, 512, 4096)
LINEAR = {"name": "gcrf", "model": "linear"}
TRAINED = {"gcrf": "gcrf", "gcrf, linear": LINEAR, "clone": "clone"}
_FORMATS = {"OME-TIFF": "ome.tif", "CZI": "czi", "DeltaVision": "dv", "FITS": "fits"}
_EVERY_INTERFACE = ("gcrf", "tikhonov")
_API_ONLY = ("gcrf, linear", "lorentzian", "face", "clone, image", "kernel", "microscope", "RGB")
_MICROSCOPE = {
    "name": "microscope",
    "mode": "widefield",
    "numerical_aperture": 1.4,
    "wavelength": [520],
    "pixel_size": [0.1, 0.1],
}


@dataclass(frozen=True)
class Case:
    """One input, and the keywords of `super_resolve` for it."""

    row: str
    size: int
    image: str
    options: dict
    needs: str = ""
    """A further input that the options name."""
    once: bool = False
    """Whether it is too slow to repeat."""


def components(size):
    """Return a case for each prior, degradation, solver and source, the default prior first.

    All but the priors, and the priors that refine a base, run over `tikhonov`.
    The row `tikhonov` is also that of the degradation `camera`.
    """
    psf, folder = "psf-9.tif", f"references-{size}"

    def case(row, needs="", **options):
        options = {"scale": 2, "prior": "tikhonov"} | options
        return Case(row, size, f"grey-{size}.tif", options, needs, once=size > 1024)

    def refining(name, **fields):
        return {"name": name, "base": "tikhonov", **fields}

    def cloning(source, **fields):
        return refining("clone", source={"name": source, **fields})

    box = [2 * [(size + sign * 0.6 * FACE / 2) / 2] for sign in (-1, 1)]
    return [
        case("gcrf", prior="gcrf"),
        case("gcrf, linear", prior=LINEAR),
        *(case(name, prior=name) for name in ("tikhonov", "welsch", "lorentzian", "robust")),
        case("face", prior=refining("face")),
        case("aam", prior=refining("aam", box=box)),
        case("clone, image", folder, prior=cloning("image", images=[f"{folder}/view.tif"])),
        case("clone, folder", folder, prior=cloning("folder", folder=folder)),
        case("clone, mean-face", prior=cloning("mean-face")),
        case("kernel", psf, degradation={"name": "kernel", "psf": psf, "grid": "input"}),
        case("microscope", degradation=_MICROSCOPE),
        case("bicubic", degradation="bicubic"),
        *(case(name, solver=name) for name in ("chebyshev", "cg", "gradient", "fft")),
    ]


def specials():
    """Return the other kinds of input. The prior is the default one, unless the row names it."""
    psf = "psf-65.tif"
    wide = {"scale": 2, "degradation": {"name": "kernel", "psf": psf, "grid": "input"}}
    cheap, fused = {"prior": "tikhonov"}, {"scale": 2, "fuse": "all"}
    return [
        Case("PNG", 256, "grey-256.png", {"scale": 2}),
        Case("RGB", 512, "rgb-512.png", {"scale": 2, "color": True}),
        Case("1,000 frames", 32, "stack-32.tif", {"scale": 2}, once=True),
        Case("1,000 frames, tikhonov", 32, "stack-32.tif", {"scale": 2} | cheap, once=True),
        Case("65 x 65 PSF", 512, "blurred-512.tif", wide, psf, once=True),
        Case("65 x 65 PSF, tikhonov", 512, "blurred-512.tif", wide | cheap, psf, once=True),
        Case("Scale 2.5", 512, "grey-512.tif", {"scale": 2.5}),
        Case("Scale 8", 128, "grey-128.tif", {"scale": 8}),
        Case("Volume, 32 planes", 128, "volume-128.ome.tif", {"scale": 1}, once=True),
        Case("Volume, 64 planes", 512, "volume-512.ome.tif", {"scale": 1}, once=True),
        Case("Fusion, 8 frames", 128, "burst-128.ome.tif", fused, once=True),
        Case("Fusion, 32 frames", 512, "burst-512.ome.tif", fused, once=True),
        *(
            Case(f"{name}, 8 frames, tikhonov", 512, f"series-512.{end}", {"scale": 2} | cheap)
            for name, end in _FORMATS.items()
        ),
    ]


def is_quick(row, size, interface):
    """Return whether `--quick` measures a cell."""
    if size == 512 and row in _EVERY_INTERFACE:
        return interface != "training"
    if size == 128 and row.startswith(("Volume", "Fusion")):
        return interface != "widget"
    if ", 8 frames, " in row or row == "First use":
        return interface == "command"
    return interface == "API" and size == 512 and row in _API_ONLY
