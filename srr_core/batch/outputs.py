"""An image that grows in zarr arrays, chunk by chunk, until it is whole and gets its own name."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import zarr

from srr_core.batch.stage import Stage
from srr_core.io import ngff
from srr_core.io.finding import named_zarr
from srr_core.io.image_file import ImageFile
from srr_core.io.pyramid import Pyramid
from srr_core.io.tiff_tiles import write_tiled
from srr_core.io.writing import check_free, replacing, write_image
from srr_core.model.grid import Grid

MAX_UNTILED = 2**28  # bytes; a smaller TIFF keeps its source's dialect


class Output:
    """The result of `source` or an image beside it, in the `stage`'s subfolder `part`.

    The `header`'s pixels have the right shape and type, but no values. `grid` says how the source
    lies on it, and `sides` are those of the pieces in which it arrives.
    """

    def __init__(
        self, path: Path, stage: Stage, part: str, source: ImageFile, header: ImageFile,
        grid: Grid, sides: tuple[int, int], labels: bool,
    ) -> None:  # fmt: skip
        self.path, self._stage, self._part = path, stage, part
        self._source, self._header, self._grid = source, header, grid
        # Pieces have the source's axes, and any colour is stored before the rows.
        rows, count = source.axes.index("Y"), len(source.axes)
        order, names = [*range(rows), *range(rows + 2, count), rows, rows + 1], None
        if named_zarr(path):
            order, names = ngff.axis_order(source), ngff.axis_names(source)
        shape = list(source.pixels.shape)
        shape[rows : rows + 2] = header.plane_shape
        self.pyramid = Pyramid.at(
            stage.folder / part, shape, header.pixels.dtype, order, sides,
            names=names, zarr_format=ngff.zarr_format(source), labels=labels,
        )  # fmt: skip

    def finish(self, overwrite: bool, heartbeat: Callable[[], object]) -> None:
        """Fill the coarsest levels, and put the image in its place, in the format of its name."""
        for _ in self.pyramid.complete():
            heartbeat()
        header, levels = self._header, self.pyramid.levels
        if named_zarr(self.path):
            self._describe()
            check_free(self.path, overwrite)
            self._stage.publish(self._part, self.path)
        elif header.pixels.nbytes <= MAX_UNTILED or self.path.suffix.lower() == ".png":
            pixels = np.moveaxis(levels[0][...], -3, -1) if header.color else levels[0][...]
            whole = replace(header, pixels=np.ascontiguousarray(pixels))
            write_image(self.path, whole, overwrite=overwrite)
        else:
            with replacing(self.path, overwrite=overwrite) as file:
                write_tiled(file, header, levels, heartbeat)

    def _describe(self) -> None:
        """Make the finished arrays an OME-Zarr image."""
        levels, grid = self.pyramid.levels, self._grid
        few_planes = tuple(slice(0, n, -(-n // 4)) for n in levels[-1].shape[:-2])
        seen = np.nan_to_num(levels[-1][few_planes])
        attributes = ngff.attributes(
            self._source, self._header, grid.scale, grid.offset, len(levels),
            labels=self.pyramid.labels, window=(float(seen.min()), float(seen.max())),
        )  # fmt: skip
        folder = self._stage.folder / self._part
        group = zarr.open_group(folder, mode="a", zarr_format=levels[0].metadata.zarr_format)
        group.attrs.put(attributes)
