"""DeltaVision, through mrc."""

from pathlib import Path

import mrc
from mrc.lenses import D as LENSES

from srr_core import ImageFile
from srr_plugins.formats.optics import optics, refractive_index
from srr_plugins.formats.stored import images_of, mapped

_HEADER = 1024  # bytes
_DECONVOLVED = "It was deconvolved already, so its optics no longer describe its blur."


def read(path: Path) -> list[ImageFile]:
    """Return the file's one image."""
    with mrc.DVFile(path) as file, path.open("rb") as raw:
        header, dtype = file.hdr, file.dtype
        sizes = {axis: size or 1 for axis, size in file.sizes.items()}
        # softWoRx logs each step of processing in the header's titles.
        deconvolved = b"DECON" in raw.read(_HEADER)
    waves = [header.wave1, header.wave2, header.wave3, header.wave4, header.wave5][: sizes["C"]]
    lens = LENSES.get(header.lens_num, {})
    return images_of(
        mapped(path, sizes, dtype, _HEADER + header.ext_hdr_len),
        pixel_size=(round(header.dy, 6), round(header.dx, 6)),
        z_step=round(header.dz, 6),
        channel_names=tuple(f"{wave} nm" if wave > 0 else "" for wave in waves),
        optics=tuple(
            optics(
                mode=wave > 0 and not deconvolved and "widefield",
                numerical_aperture=lens.get("lensNA"),
                refractive_index=refractive_index(str(lens.get("immersion"))),
                wavelength=wave,
            )
            for wave in waves
        ),
        notices=(_DECONVOLVED,) if deconvolved else (),
    )
