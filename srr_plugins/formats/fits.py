"""FITS, through Astropy. A result keeps the header, with its WCS moved to the new pixels."""

import io
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from astropy.io import fits

from srr_core import Array, ImageFile, SrrError

_RECIPE = "SRR-RECIPE"
# Extensions that describe an image, which solving would turn into nonsense.
_COMPANION = re.compile(r"ERR.*|DQ|WHT|WEIGHT.*|I?VAR.*|.*MASK|CON|CTX|UNCERT.*|AREA|.*(DV|IM)ARR")
_STORAGE = re.compile(r"BSCALE|BZERO|BLANK|CHECKSUM|DATASUM|DATAM(IN|AX)|INHERIT|SRRSTAMP")
# Distortion tables, plate solutions and detector sections, which count the old pixels.
_TABLES = re.compile(r"(CPDIS|CPERR|DP|D2IM)\w+(\..*)?|PLTRAH|PPO\d|AMD[XY]\d+|CNPIX\d")
_SECTIONS = re.compile(r"(DATA|TRIM|BIAS)SEC")


@dataclass(frozen=True)
class _Section:
    """The scaled values of one extension, which is opened for each read."""

    path: Path
    index: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __getitem__(self, box: tuple[slice, ...]) -> Array:
        with _opened(self.path) as file:
            return np.array(file[self.index].section[box], self.dtype)


def _opened(path: Path) -> fits.HDUList:
    # Astropy fetches a name that reads as an address, which an absolute path never does.
    return fits.open(path.resolve(), memmap=False)


def read(path: Path) -> list[ImageFile]:
    """Return each image extension, except maps of errors, weights and flags."""
    images = []
    with _opened(path) as file:
        recipe = file[_RECIPE].data.tobytes().decode() if _RECIPE in file else None
        found = [(k, unit) for k, unit in enumerate(file) if unit.is_image and len(unit.shape) > 1]
        wanted = [(k, unit) for k, unit in found if not _COMPANION.fullmatch(unit.name)] or found
        for index, unit in wanted:
            header = unit.header.copy(strip=True)
            if index:
                header.extend(file[0].header, unique=True)
            # The last value, so that a file that was cut short fails at once.
            dtype = unit.section[tuple(slice(n - 1, n) for n in unit.shape)].dtype.newbyteorder("=")
            limit = header.get("SATURATE")
            images.append(
                ImageFile(
                    _Section(path.resolve(), index, unit.shape, dtype),
                    "YX".rjust(len(unit.shape), "Q"),
                    saturation=limit if isinstance(limit, int | float) else None,
                    recipe=recipe,
                    name=f"{unit.name or index} {unit.ver}" if len(wanted) > 1 else "",
                    stamp=header.get("SRRSTAMP"),
                    native={"fits": header.tostring()},
                    notices=_notices(header),
                )
            )
    if not images:
        raise SrrError("it holds no image, only tables or spectra")
    return images


def _notices(header: fits.Header) -> tuple[str, ...]:
    dropped = "Its distortion tables or plate solution are left out; the rest of its WCS is kept."
    return (dropped,) if any(map(_TABLES.fullmatch, header)) else ()


def write(file: BinaryIO, image: ImageFile) -> None:
    """Write the image as the primary array, and its recipe as an extension of UTF-8 bytes."""
    header = fits.Header.fromstring(image.native.get("fits", ""))
    for key in set(header):
        if any(pattern.fullmatch(key) for pattern in (_STORAGE, _TABLES, _SECTIONS)):
            header.remove(key, remove_all=True)
    moves = {j: image.resampling[a] for j, a in enumerate("XYZ", 1) if a in image.resampling}
    _move_coordinates(header, moves)
    area = float(np.prod([factor for factor, _ in moves.values()]))
    for key, power in {"PIXAR_SR": 1, "PIXAR_A2": 1, "PIXSCALE": 0.5, "SECPIX": 0.5}.items():
        if isinstance(header.get(key), int | float):
            header[key] /= area**power
    if area != 1:
        header["SRRAREA"] = header.get("SRRAREA", 1) * area, "divide sums by this to get a flux"
    if image.stamp:
        header["SRRSTAMP"] = image.stamp
    pixels = np.asarray(image.pixels)
    units = [fits.PrimaryHDU(np.moveaxis(pixels, -1, -3) if image.color else pixels, header)]
    if image.recipe:
        units.append(fits.ImageHDU(np.frombuffer(image.recipe.encode(), np.uint8), name=_RECIPE))
    content = io.BytesIO()  # Astropy refuses a file that was opened for exclusive creation.
    fits.HDUList(units).writeto(content, output_verify="silentfix+ignore")
    file.write(content.getbuffer())


def _move_coordinates(header: fits.Header, moves: Mapping[int, tuple[float, float]]) -> None:
    """Keep each point of the sky in place, when pixel i of axis j goes to factor * i + offset."""

    def factor(axis: int | str) -> float:
        return moves.get(int(axis), (1, 0))[0]

    def moved(key: str, axis: int) -> float:
        """FITS counts pixels from 1."""
        return float(header.get(key, 0) - 1) * moves[axis][0] + moves[axis][1] + 1

    systems = {m[2] for key in header if (m := re.fullmatch(r"(CRPIX|CRVAL)\d([A-Z]?)", key))}
    for axis in moves:
        for system in systems:
            header[f"CRPIX{axis}{system}"] = moved(f"CRPIX{axis}{system}", axis)
            if header[f"CD?_?{system}"] and f"CDELT{axis}{system}" not in header:
                continue
            header[f"CDELT{axis}{system}"] = header.get(f"CDELT{axis}{system}", 1) / factor(axis)
        if header["LTV?"] or header["LTM?_?"]:  # IRAF's detector coordinates.
            header[f"LTV{axis}"] = moved(f"LTV{axis}", axis)
            header[f"LTM{axis}_{axis}"] = header.get(f"LTM{axis}_{axis}", 1) * factor(axis)
    for key in set(header):
        if m := re.fullmatch(r"(CD|PC)(\d)_(\d)[A-Z]?|(CD|PC)00(\d)00(\d)", key):
            kind, world, pixel = filter(None, m.groups())
            header[key] *= (factor(world) if kind == "PC" else 1) / factor(pixel)
        elif m := re.fullmatch(r"([AB])P?_(\d)_(\d)", key):  # SIP's polynomials, in pixels.
            shift = factor(1 if m[1] == "A" else 2)
            header[key] *= shift / factor(1) ** int(m[2]) / factor(2) ** int(m[3])
