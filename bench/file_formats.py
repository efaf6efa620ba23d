"""The file formats of the sweep: how Foveal and each peer read and write them, at like settings."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import cv2
import h5py
import nibabel
import numpy as np
import tifffile
import torch
from PIL import Image
from torchvision import io

Load = Callable[[str], Any]
Save = Callable[[str, Any], Any]
QUALITY = 95  # write_images' default


@dataclass(frozen=True)
class Format:
    """The first loader gives the truth. An image is HW or HWC, and a volume DHW."""

    extension: str
    reader: str  # Foveal's step, without its path
    make: Save
    loaders: dict[str, Load]
    kinds: list[tuple[str, int]]  # dtypes with their channels; 0 for a volume
    speed: float  # about the bytes of pixels that a peer reads in a second, which sizes the cases
    writer: str = ""
    savers: dict[str, Save] = field(default_factory=dict)
    write_speed: float = 400e6


def pillow_load(file: str) -> Any:
    with Image.open(file) as image:
        return np.asarray(image)


def pillow_save(**options: Any) -> Save:
    return lambda file, pixels: Image.fromarray(np.squeeze(pixels)).save(file, **options)


def opencv_load(file: str) -> Any:
    """OpenCV is spared the swap of red and blue."""
    pixels = cv2.imread(file, cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise RuntimeError("OpenCV cannot read it")
    return pixels


def planes(pixels: Any) -> Any:
    return torch.from_numpy(np.atleast_3d(pixels)).permute(2, 0, 1)


def nibabel_load(file: str) -> Any:
    return np.asanyarray(nibabel.load(file, mmap=False).dataobj).T


def nibabel_save(file: str, voxels: Any) -> None:
    nibabel.save(nibabel.Nifti1Image(voxels.T, np.eye(4)), file)


def h5py_load(file: str) -> Any:
    with h5py.File(file) as content:
        return content["data"][()]


def h5py_save(**options: Any) -> Save:
    def save(file: str, voxels: Any) -> None:
        with h5py.File(file, "w") as content:
            content.create_dataset("data", data=voxels, **options)

    return save


def tifffile_save(stack: bool = False, **options: Any) -> Save:
    def save(file: str, pixels: Any) -> None:
        colors = "rgb" if pixels.shape[2:] == (3,) and not stack else "minisblack"
        planar = "contig" if pixels.shape[2:] > (1,) and not stack else None
        tifffile.imwrite(file, pixels, photometric=colors, planarconfig=planar, **options)

    return save


def numpy_load(file: str) -> Any:
    array = np.load(file)
    return np.ascontiguousarray(array, array.dtype.newbyteorder("="))


IMAGES = "op: read_images, color: unchanged"
VOLUMES = "op: read_volumes"
PHOTOS = [("u1", 3), ("u1", 3), ("u1", 1)]
PICTURES = [*PHOTOS, ("u1", 4), ("u2", 1)]
MEASUREMENTS = [*PHOTOS, ("u2", 1), ("u2", 3), ("f4", 1)]
SCANS = [("i2", 0), ("i2", 0), ("u1", 0), ("f4", 0)]
LOADERS: dict[str, Load] = {"Pillow": pillow_load, "OpenCV": opencv_load, "torchvision": io.decode_image}
TIFF_LOADERS: dict[str, Load] = {"tifffile": tifffile.imread, "OpenCV": opencv_load}


def jpeg(speed: float, **options: Any) -> Format:
    return Format(".jpg", IMAGES, pillow_save(**options), LOADERS, PHOTOS, speed)


def tiff(speed: float, **options: Any) -> Format:
    return Format(".tif", IMAGES, tifffile_save(**options), TIFF_LOADERS, MEASUREMENTS, speed)


def npy(speed: float, change: Callable[[Any], Any]) -> Format:
    def make(file: str, array: Any) -> None:
        np.save(file, change(array))

    return Format(".npy", "op: read_npy", make, {"NumPy": numpy_load}, [*MEASUREMENTS, *SCANS], speed)


def nifti(extension: str, speed: float) -> Format:
    return Format(extension, VOLUMES, nibabel_save, {"NiBabel": nibabel_load}, SCANS, speed)


def stack(speed: float, **options: Any) -> Format:
    return Format(
        ".tif", VOLUMES, tifffile_save(True, **options), {"tifffile": tifffile.imread}, SCANS, speed
    )


def hdf5(speed: float, **options: Any) -> Format:
    return Format(".h5", VOLUMES, h5py_save(**options), {"h5py": h5py_load}, SCANS, speed)


def written(base: Format, writer: str, speed: float = 400e6, **savers: Save) -> Format:
    return replace(base, writer=writer, savers=savers, write_speed=speed)


FORMATS = {
    "JPEG": written(
        jpeg(500e6, quality=85),
        "op: write_images, format: jpeg",
        Pillow=pillow_save(quality=QUALITY),
        OpenCV=lambda file, pixels: cv2.imwrite(file, pixels, [cv2.IMWRITE_JPEG_QUALITY, QUALITY]),
        torchvision=lambda file, pixels: io.write_jpeg(planes(pixels), file, QUALITY),
    ),
    "JPEG 4:4:4": jpeg(300e6, quality=95, subsampling=0),
    "JPEG progressive": jpeg(200e6, quality=85, progressive=True),
    "PNG": written(
        Format(".png", IMAGES, pillow_save(compress_level=4), LOADERS, PICTURES, 80e6),
        "op: write_images, format: png",
        50e6,
        OpenCV=cv2.imwrite,
        Pillow=pillow_save(compress_level=1),
    ),
    "TIFF": written(
        tiff(1500e6),
        "op: write_images, format: tiff",
        tifffile=tifffile_save(),
        OpenCV=lambda file, pixels: cv2.imwrite(file, pixels, [cv2.IMWRITE_TIFF_COMPRESSION, 1]),
    ),
    "TIFF LZW": tiff(100e6, compression="lzw"),
    "TIFF Deflate": tiff(200e6, compression="zlib", compressionargs={"level": 1}, predictor=True),
    "TIFF Zstandard tiles": replace(
        tiff(400e6, compression="zstd", tile=(256, 256)), loaders={"tifffile": tifffile.imread}
    ),
    "npy": written(npy(2000e6, np.asarray), "op: write_npy", NumPy=np.save),
    "npy Fortran": npy(500e6, np.asfortranarray),
    "npy big-endian": npy(1000e6, lambda array: array.astype(array.dtype.newbyteorder(">"))),
    "NIfTI": written(nifti(".nii", 1500e6), "op: write_volumes, format: nii", NiBabel=nibabel_save),
    "NIfTI gzip": written(
        nifti(".nii.gz", 100e6), "op: write_volumes, format: nii.gz", 40e6, NiBabel=nibabel_save
    ),
    "TIFF stack": written(stack(1500e6), "op: write_volumes, format: tiff", tifffile=tifffile_save(True)),
    "TIFF stack Deflate": stack(200e6, compression="zlib", compressionargs={"level": 1}),
    "HDF5": written(hdf5(1500e6), "op: write_volumes, format: hdf5", h5py=h5py_save()),
    "HDF5 chunks": hdf5(800e6, chunks=True),
    "HDF5 gzip": hdf5(100e6, compression="gzip", compression_opts=1),
    "HDF5 gzip shuffle": hdf5(100e6, compression="gzip", compression_opts=1, shuffle=True),
}
