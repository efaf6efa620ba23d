"""Compares the volume steps with NiBabel, Pillow, tifffile, h5py and SciPy.

It makes its own files, and also takes images/nifti and images/tiff from FOVEAL_TEST_DATA if that is set.
"""

import itertools
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import h5py
import nibabel as nib
import numpy as np
import tifffile
from harness import Array, Foveal, Scoreboard, Step, argument_parser
from nibabel import orientations
from PIL import Image, ImageSequence
from scipy import ndimage
from scipy.spatial.transform import Rotation

DTYPES = ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"]
random = np.random.default_rng(1)


def random_values(shape: tuple[int, ...], dtype: str) -> Array:
    return np.asarray(random.uniform(0 if dtype[0] == "u" else -120, 120, shape), dtype)


def random_affine() -> Array:
    """Any of the 48 orientations, tilted by up to 20 degrees."""
    axes = np.eye(3)[random.permutation(3)] * random.choice([-1, 1], 3) * random.uniform(0.6, 2.5, 3)
    affine = np.eye(4)
    affine[:3, :3] = Rotation.from_rotvec(random.uniform(-0.2, 0.2, 3)).as_matrix() @ axes
    affine[:3, 3] = random.uniform(-90, 90, 3)
    return affine


def load(file: Path) -> Any:
    return nib.load(file)


class Comparison:
    def __init__(self, foveal: Foveal, folder: Path) -> None:
        self.foveal = foveal
        self.board = Scoreboard()
        self.folders = (folder / str(number) for number in itertools.count())

    def new_folder(self) -> Path:
        folder = next(self.folders)
        folder.mkdir()
        return folder

    def run(self, source: Path, steps: list[Step], **reading: Any) -> None:
        pipeline = self.new_folder() / "pipeline.yaml"
        reader = {"op": "read_volumes", "path": source, **reading}
        pipeline.write_text(json.dumps({"steps": [reader, *steps]}, default=str))
        self.foveal.call("run", pipeline)

    def read(self, source: Path, **reading: Any) -> dict[str, Array]:
        return self.foveal.run([{"op": "read_volumes", "path": str(source), **reading}])

    def expect_refusal(self, title: str, source: Path, words: str) -> None:
        try:
            self.read(source)
            self.board.fail(title, f"{source.name} was read")
        except RuntimeError as error:
            self.board.compare(
                title, f"{source.name}: {error}", np.array(words in str(error)), np.array(True)
            )

    def make_nifti_files(self) -> Path:
        folder = self.new_folder()
        kinds = itertools.product([nib.Nifti1Image, nib.Nifti2Image], "<>", DTYPES)
        for number, (kind, order, dtype) in enumerate(kinds):
            values = random_values((7, 6, 5, 2)[: 3 + number % 2], dtype)
            image = kind(values, None, kind.header_class(endianness=order), dtype=values.dtype)
            image.set_qform(random_affine(), code=number % 3 % 2)
            image.set_sform(random_affine(), code=number % 4)
            if number % 7 < 2:
                image.header.set_slope_inter(0.37, -1024)
            if number % 5 == 0:
                image.header.extensions.append(nib.nifti1.Nifti1Extension("comment", b"an extension"))
            nib.save(image, folder / f"{number}.nii{'.gz' if number % 3 else ''}")
        return folder

    def nifti(self, title: str, folder: Path) -> None:
        arrays, output = self.read(folder), self.new_folder()
        writers = [
            {"op": "write_volumes", "path": output / kind, "format": kind} for kind in ("nii.gz", "h5", "tif")
        ]
        self.run(folder, writers)
        for file in sorted(folder.glob("*.nii*")):
            stem, source = file.name.split(".")[0], load(file)
            values = source.get_fdata().T.astype(
                np.float32 if arrays[stem].dtype == np.float32 else np.float64
            )
            self.board.compare(f"{title}: values, NiBabel", stem, arrays[stem], values)
            written = load(output / "nii.gz" / f"{stem}.nii.gz")
            self.board.compare("written NIfTI: values", stem, written.get_fdata().T, values)
            self.board.compare("written NIfTI: affine", stem, written.affine, source.affine, 1e-5)
            if source.header["qform_code"]:
                self.board.compare(
                    "written NIfTI: qform", stem, written.get_qform(), source.get_qform(), 1e-4
                )
            spacing = nib.affines.voxel_sizes(source.affine)[::-1]
            with h5py.File(output / "h5" / f"{stem}.h5") as hdf5:
                self.board.compare("written HDF5: values", stem, hdf5["data"][()], values)
                self.board.compare(
                    "written HDF5: spacing", stem, hdf5["data"].attrs["spacing"], spacing, 1e-6
                )
                if source.header["qform_code"] or source.header["sform_code"]:
                    affine = hdf5["data"].attrs["affine"]
                    self.board.compare("written HDF5: affine", stem, affine, source.affine, 1e-6)
            with tifffile.TiffFile(output / "tif" / f"{stem}.tif") as tiff:
                stack = tiff.asarray()  # ImageJ keeps channels within slices
                self.board.compare("written TIFF: values", stem, stack.swapaxes(0, stack.ndim - 3), values)
                sizes = [tiff.imagej_metadata["spacing"], *(1 / np.array(tiff.pages.first.resolution[::-1]))]
                self.board.compare("written TIFF: spacing", stem, np.array(sizes), spacing, 1e-5)

    def shared_tiff(self, folder: Path) -> None:
        for file in sorted(folder.glob("*.tif*")):
            with Image.open(file) as image:
                pages = [np.array(page) for page in ImageSequence.Iterator(image)]
            if len({page.shape for page in pages}) > 1:
                self.expect_refusal("shared TIFF: pages of several sizes are refused", file, "differ in size")
            else:
                self.board.compare(
                    "shared TIFF: values, Pillow", file.name, self.read(file)[file.stem], np.stack(pages)
                )

    def tiff(self) -> None:
        folder, expected = self.new_folder(), {}
        for number, dtype in enumerate(["u1", "i1", "u2", "i2", "u4", "i4", "f2", "f4", "f8"]):
            values = expected[dtype] = random_values((5, 20, 35), dtype)
            options = {
                "bigtiff": number % 2 == 0,
                "byteorder": "<>"[number % 3 == 0],
                "photometric": "minisblack",
            }
            tifffile.imwrite(
                folder / f"{dtype}.tif", values, compression="zlib" if number % 4 else None, **options
            )
        expected["hyperstack"] = random_values((2, 5, 6, 7), "u2")
        tifffile.imwrite(folder / "hyperstack.tif", expected["hyperstack"].swapaxes(0, 1), imagej=True)
        pages = [Image.fromarray(page) for page in expected["u2"]]
        pages[0].save(folder / "pillow.tif", save_all=True, append_images=pages[1:], compression="tiff_lzw")
        expected["pillow"] = expected["u2"]
        arrays = self.read(folder)
        for stem, values in expected.items():
            self.board.compare("TIFF by tifffile and Pillow: values", stem, arrays[stem], values)

    def hdf5(self) -> None:
        folder, expected = self.new_folder(), {}
        for number, (order, dtype) in enumerate(itertools.product("<>", [*DTYPES, "f2", "?"])):
            values = expected[str(number)] = random_values((2, 5, 6, 7)[number % 2 :], dtype)
            with h5py.File(folder / f"{number}.h5", "w", userblock_size=512 * (number % 2)) as file:
                options = {"compression": "gzip", "shuffle": True} if number % 3 else {}
                file.create_dataset("scan/raw", data=values.astype(order + dtype), **options)
                file["times"] = [1, 2, 3]
        arrays = self.read(folder)
        for stem, values in expected.items():
            self.board.compare("HDF5 by h5py: values", stem, arrays[stem], values)

        folder = self.new_folder()
        virtual = h5py.VirtualLayout((2, 2, 2), "u1")
        virtual[:] = h5py.VirtualSource("other.h5", "a", (2, 2, 2))
        makers = {
            "lzf": lambda file: file.create_dataset("a", data=np.zeros((9, 9, 9)), compression="lzf"),
            "max_voxels": lambda file: file.create_dataset("a", (10**6,) * 3, "u1", chunks=True),
            "plain numbers": lambda file: file.create_dataset("a", (2, 2, 2), "c8"),
            "name one": lambda file: [file.create_dataset(name, (2, 2, 2), "u1") for name in "ab"],
            "other files": lambda file: file.create_virtual_dataset("a", virtual),
        }
        for number, (words, make) in enumerate(makers.items()):
            with h5py.File(folder / f"{number}.h5", "w") as file:
                make(file)
            self.expect_refusal("HDF5 by h5py: refusals", folder / f"{number}.h5", words)

    def make_scans_and_maps(self) -> tuple[Path, Path]:
        scans, maps = self.new_folder(), self.new_folder()
        for number in range(24):
            affine, shape = random_affine(), tuple(random.integers(18, 26, 3))
            nib.save(nib.Nifti1Image(random_values(shape, "f4") + 1000, affine), scans / f"{number}.nii")
            nib.save(nib.Nifti1Image(random_values(shape, "u1"), affine), maps / f"{number}.nii")
        return scans, maps

    def reorient(self, scans: Path) -> None:
        for code in ("RAS", "LPS", "SPL"):
            output = self.new_folder()
            self.run(scans, [{"op": "reorient", "to": code}, {"op": "write_volumes", "path": output}])
            for file in scans.glob("*.nii"):
                source, written = load(file), load(output / file.name)
                present = orientations.io_orientation(source.affine)
                turned = source.as_reoriented(
                    orientations.ornt_transform(present, orientations.axcodes2ornt(code))
                )
                self.board.compare(
                    "reorient: values, NiBabel", file.name, written.get_fdata(), turned.get_fdata()
                )
                self.board.compare(
                    "reorient: affine, NiBabel", file.name, written.affine, turned.affine, 2e-5
                )

    def overlay(self, scans: Path, maps: Path) -> None:
        """What a viewer shows of the source where the written affine puts the result's voxels."""
        output = self.new_folder()
        steps: list[Step] = [
            {"op": "reorient"},
            {"op": "resize", "spacing": [1.3, 0.9, 1.1]},
            {"op": "random_flip", "axes": ["D", "H", "W"]},
            {"op": "crop", "start": [1, 2, 0], "size": [7, 8, 9]},
            {"op": "pad", "pad": [1, 0, 2]},
            {"op": "transpose", "layout": "HWD"},
            {"op": "write_volumes", "path": output / "scans"},
            {"op": "labels"},
            {"op": "write_volumes", "path": output / "maps"},
        ]
        self.run(scans, steps, labels=maps)
        for file, (folder, kind, order) in itertools.product(
            scans.glob("*.nii"), [(scans, "scans", 1), (maps, "maps", 0)]
        ):
            source, written = load(folder / file.name), load(output / kind / file.name)
            to_source = np.linalg.inv(source.affine) @ written.affine
            if order == 0:  # a tie goes to the later voxel of the reoriented scan
                to_source[:3, 3] += 1e-3 * orientations.io_orientation(source.affine)[:, 1]
            shown = ndimage.affine_transform(
                source.get_fdata(), to_source, 0, written.shape, order=order, mode="nearest"
            )
            inner = np.s_[2:-2, :, 1:-1]
            self.board.compare(
                f"overlay of {kind}: SciPy", file.name, written.get_fdata()[inner], shown[inner], 0.02 * order
            )

    def statistics(self, scans: Path) -> None:
        file = self.new_folder() / "statistics.json"
        self.run(scans, [{"op": "statistics", "path": file}])
        values = np.concatenate([load(scan).get_fdata().ravel() for scan in scans.glob("*.nii")])
        found = json.loads(file.read_text())
        for key in ("mean", "std", "min", "max"):
            self.board.compare(
                "statistics: NumPy", key, np.array(found[key]), getattr(values, key)(keepdims=True), 1e-11
            )


def main() -> int:
    arguments = argument_parser(__doc__).parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        comparison = Comparison(Foveal(arguments.foveal, arguments.backend), Path(scratch))
        if data := os.environ.get("FOVEAL_TEST_DATA"):
            comparison.nifti("shared NIfTI", Path(data, "images/nifti"))
            comparison.shared_tiff(Path(data, "images/tiff"))
        comparison.nifti("NIfTI by NiBabel", comparison.make_nifti_files())
        comparison.tiff()
        comparison.hdf5()
        scans, maps = comparison.make_scans_and_maps()
        comparison.reorient(scans)
        comparison.statistics(scans)
        comparison.overlay(scans, maps)
    return comparison.board.report()


if __name__ == "__main__":
    sys.exit(main())
