"""Compares read_images and write_images on TIFF files with tifffile and Pillow.

With FOVEAL_TEST_DATA set, it also reads the files in its images/tiff.
"""

import itertools
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from harness import Array, Foveal, Scoreboard, argument_parser
from PIL import Image

DTYPES = ["uint8", "int8", "uint16", "int16", "uint32", "int32", "int64", "float16", "float32", "float64"]
random = np.random.default_rng(1)


def noise(dtype: str, *shape: int) -> Array:
    if dtype.startswith("float"):
        return random.normal(size=shape).astype(dtype)
    return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype=dtype)


def read(foveal: Foveal, path: Path, **values: Any) -> dict[str, Array]:
    return foveal.run([{"op": "read_images", "path": str(path), **values}])


def layouts(folder: Path) -> Iterator[tuple[str, Array]]:
    ways = itertools.product(DTYPES, [1, 3, 7], [None, (16, 32)], ["contig", "separate"])
    for number, (dtype, channels, tile, planes) in enumerate(ways):
        image = noise(dtype, 37, 45, channels)
        name = f"{dtype}_{channels}_{'tiles' if tile else 'strips'}_{planes}"
        compression = [None, "lzw", "zlib", "packbits", "zstd"][number % 5]
        tifffile.imwrite(
            folder / f"{name}.tif",
            np.squeeze(image if planes == "contig" else image.transpose(2, 0, 1)),
            photometric="rgb" if channels == 3 else "minisblack",
            planarconfig=planes if channels > 1 else None,
            tile=tile,
            rowsperstrip=5,
            compression=compression,
            predictor=compression == "zlib" and dtype not in ("int64", "float16"),
            byteorder="<>"[number % 7 % 2],
            bigtiff=number % 3 == 0,
        )
        yield name, image
    for bits in (10, 12):
        image = noise("uint16", 37, 45, 1) >> (16 - bits)
        tifffile.imwrite(folder / f"{bits}_bits.tif", image[..., 0], bitspersample=bits)
        yield f"{bits}_bits", image


def write_colors(folder: Path) -> None:
    photo = Image.fromarray(noise("uint8", 9, 12, 3)).resize((93, 70), Image.Resampling.BICUBIC)
    for mode in ("1", "L", "LA", "P", "RGB", "RGBA", "CMYK"):
        photo.convert(mode).save(folder / f"{mode}.tif", compression="tiff_lzw")
    photo.convert("1").save(folder / "fax.tif", compression="group4")
    photo.convert("YCbCr").save(folder / "ycbcr.tif", compression="tiff_lzw")
    photo.save(folder / "jpeg_strips.tif", compression="jpeg")
    tifffile.imwrite(folder / "jpeg_tiles.tif", np.asarray(photo), compression="jpeg", tile=(32, 32))
    grey = np.asarray(photo.convert("L"))
    tifffile.imwrite(folder / "white.tif", grey, photometric="miniswhite")
    tifffile.imwrite(folder / "white_1.tif", grey > 128, photometric="miniswhite")
    for bits in (2, 4):
        tifffile.imwrite(folder / f"grey_{bits}.tif", grey >> (8 - bits), bitspersample=bits)
    for turn in range(1, 9):
        photo.save(folder / f"orientation_{turn}.tif", tiffinfo={274: turn}, compression="tiff_lzw")


def compare_pyramids(foveal: Foveal, folder: Path, board: Scoreboard) -> None:
    levels = [noise("uint8", height, width, 3) for height, width in [(131, 200), (66, 100), (16, 25)]]
    with tifffile.TiffWriter(folder / "subifds.ome.tif") as file:
        for number, level in enumerate(levels):
            file.write(level, tile=(32, 32), subifds=None if number else 2, subfiletype=min(number, 1))
    with tifffile.TiffWriter(folder / "marked.tif") as file:
        for number, level in enumerate(levels):
            file.write(level, subfiletype=min(number, 1))
    with tifffile.TiffWriter(folder / "slide.tif") as file:
        file.write(levels[0], tile=(32, 32), metadata=None)
        file.write(noise("uint8", 33, 50, 3), metadata=None)  # a thumbnail
        for level in levels[1:]:
            file.write(level, tile=(32, 32), metadata=None)
        file.write(noise("uint8", 40, 40, 3), subfiletype=1, metadata=None)  # a label
    first, *others = map(Image.fromarray, levels)
    first.save(folder / "unmarked.tif", save_all=True, append_images=others)
    for number, level in enumerate(levels):
        for name, actual in read(foveal, folder, level=number).items():
            board.compare("pyramid levels", f"{name} {number}", actual, level)


def main() -> int:
    arguments = argument_parser(__doc__).parse_args()
    foveal, board = Foveal(arguments.foveal, arguments.backend), Scoreboard()
    with tempfile.TemporaryDirectory() as scratch:
        folders = [Path(scratch, name) for name in ("layouts", "colors", "pyramids", "written")]
        for folder in folders:
            folder.mkdir()
        plain, colors, pyramids, written = folders

        expected = dict(layouts(plain))
        reader = {"op": "read_images", "path": str(plain), "color": "unchanged"}
        actual = foveal.run([reader, {"op": "write_images", "path": str(written)}])
        for name, image in expected.items():
            board.compare("read, against tifffile", name, actual[name], image)
            again = np.atleast_3d(tifffile.imread(written / f"{name}.tif"))
            board.compare("written, read by tifffile", name, again, image)
            if {again.dtype, actual[name].dtype} != {np.dtype("int64") if "uint32" in name else image.dtype}:
                board.fail("dtypes", f"{name}: {actual[name].dtype} read, {again.dtype} written")

        write_colors(colors)
        for name, image in read(foveal, colors).items():
            shown = np.asarray(Image.open(colors / f"{name}.tif").convert("RGB"))
            board.compare("colours, against Pillow", name, image, shown)
        compare_pyramids(foveal, pyramids, board)

    if data := os.environ.get("FOVEAL_TEST_DATA"):
        for path, page in itertools.product(sorted(Path(data, "images/tiff").glob("*.tiff")), range(3)):
            image, case = read(foveal, path, page=page)[path.stem], f"{path.name} {page}"
            with Image.open(path) as pages:
                pages.seek(page)
                board.compare("test data, against Pillow", case, image, np.asarray(pages.convert("RGB")))
            with tifffile.TiffFile(path) as file:
                stored = file.pages[page].aspage()
                shown = (stored.colormap >> 8).T[stored.asarray().astype(int)]
            board.compare("test data, against tifffile", case, image, shown)
    return board.report()


if __name__ == "__main__":
    sys.exit(main())
