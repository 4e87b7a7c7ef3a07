"""MRC, the format of electron microscopy, through CCP-EM's mrcfile."""

from pathlib import Path

import mrc
import mrcfile
import numpy as np

from srr_core import ImageFile
from srr_plugins.formats import deltavision
from srr_plugins.formats.stored import images_of, mapped

_FIRST_VOLUME_STACK = 401  # A space group.


def read(path: Path) -> list[ImageFile]:
    """Return a volume, a stack of images, or each volume of a stack of them."""
    if mrc.DVFile.is_supported_file(str(path)):  # Light microscopes use this suffix too.
        return deltavision.read(path)
    with mrcfile.open(path, header_only=True) as file:
        header = file.header
    dtype = mrcfile.utils.data_dtype_from_header(header)
    if dtype == np.int8 and header.dmax > 127:  # IMOD's bytes were unsigned before the standard.
        dtype = np.dtype(np.uint8)
    shape = mrcfile.utils.data_shape_from_header(header)
    axes = "PZYX" if header.ispg >= _FIRST_VOLUME_STACK else "ZYX" if header.ispg else "QYX"
    cell = zip(header.cella.item(), (header.mx, header.my, header.mz), strict=True)
    angstroms = [length / int(count) if count else 0 for length, count in cell]
    x, y, z = (angstroms[axis - 1] for axis in (header.mapc, header.mapr, header.maps))
    unit = 0 if x == y == 1 else 1e-4  # Programs write 1 where they know no size.
    sizes = dict(zip(axes[-len(shape) :], shape, strict=True))
    pixels = mapped(path, sizes, dtype, header.nbytes + int(header.nsymbt))
    return images_of(pixels, pixel_size=(y * unit, x * unit), z_step=z * unit)
