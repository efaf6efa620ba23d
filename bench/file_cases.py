"""The cases of the sweep of files. Each prepares its inputs, checks Foveal's result, and gives a Race."""

import io
import json
import os
import shutil
import subprocess
import tarfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from file_data import DISTINCT, Folder, make_array
from file_formats import FORMATS

Timed = Callable[[], float]


@dataclass
class Race:
    foveal: Timed
    start: Timed  # the same command without the work, whose time is taken off
    peers: dict[str, Timed]
    sizes: Callable[[str], float] | None = None  # the bytes that Foveal wrote, over that peer's


def seconds_of(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def expect(holds: Any, what: str) -> None:
    if not holds:
        raise RuntimeError(what)


def expect_same(found: Any, truth: Any) -> None:
    found, truth = np.squeeze(found), np.squeeze(truth)
    expect(found.dtype == truth.dtype and np.array_equal(found, truth), "the values differ from the peer's")


def force_to_disk(file: Path) -> None:
    descriptor = os.open(file, os.O_RDONLY)
    os.fsync(descriptor)
    os.close(descriptor)


def bytes_in(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.glob("[!.]*"))


@dataclass
class Bench:
    program: Path
    backend: str
    threads: int
    pool: Executor  # of as many processes, which no lock of Python's or HDF5's holds up
    scratch: Path  # empty when a case begins

    def fresh(self, name: str) -> Path:
        shutil.rmtree(self.scratch / name, ignore_errors=True)
        (self.scratch / name).mkdir()
        return self.scratch / name

    def command(self, *words: str | Path) -> float:
        environment = {**os.environ, "OMP_NUM_THREADS": str(self.threads), "OMP_PROC_BIND": "true"}
        line = [self.program, *words, "--backend", self.backend]
        start = time.perf_counter()
        done = subprocess.run(line, env=environment, capture_output=True, text=True)
        expect(done.returncode == 0, done.stderr.strip())
        return time.perf_counter() - start

    def run(self, reader: str, inputs: Path, *steps: str, limit: int = 1 << 30) -> float:
        """A writer among `steps` has the path OUT, which stands for the emptied folder `out`."""
        out = self.fresh("out")
        lines = [f"{reader}, path: '{inputs}'", *(step.replace("OUT", str(out)) for step in steps)]
        pipeline = self.scratch / "job.yaml"
        pipeline.write_text("version: 1\nsteps:\n" + "".join(f"- {{{line}}}\n" for line in lines))
        return self.command("run", pipeline, "--limit", str(limit))

    def share(self, work: Callable[[Any], Any], items: list[Any]) -> list[Any]:
        if len(items) == 1:
            return [work(items[0])]  # here the library has all cores for threads of its own
        return list(self.pool.map(work, items, chunksize=len(items) // (8 * self.threads) + 1))

    def fill(self, name: str, format_name: str, arrays: list[Any], count: int) -> list[Path]:
        form, folder = FORMATS[format_name], self.fresh(name)
        files = [folder / f"{i:06}{form.extension}" for i in range(count)]
        for i, file in enumerate(files):
            if i < len(arrays):
                form.make(str(file), arrays[i])
                force_to_disk(file)  # or that would happen during a timing
            else:
                file.hardlink_to(files[i % len(arrays)])
        return files

    def least(self, format_name: str, like: Any) -> Path:
        """A folder with one file of a few values."""
        return self.fill("least", format_name, [like[:4, :4, :4] if like.ndim == 3 else like[:4, :4]], 1)[
            0
        ].parent


def arrays_of(random: Any, folder: Folder) -> list[Any]:
    return [
        make_array(random, *kind, folder.is_mask) for kind in zip(folder.shapes, folder.dtypes, strict=True)
    ]


def check_read(bench: Bench, name: str, inputs: Path, files: list[Path]) -> None:
    bench.run(FORMATS[name].reader, inputs, "op: write_npy, path: 'OUT'", limit=len(files))
    truth = next(iter(FORMATS[name].loaders.values()))
    for found, file in zip(sorted((bench.scratch / "out").rglob("*.npy")), files, strict=True):
        expect_same(np.load(found), truth(str(file)))


def load(name: str, peer: str, file: Path) -> None:
    FORMATS[name].loaders[peer](str(file))


def reading(name: str, folder: Folder, random: Any, bench: Bench) -> Race:
    arrays, form = arrays_of(random, folder), FORMATS[name]
    files = bench.fill("in", name, arrays, folder.count)
    check_read(bench, name, files[0].parent, files[: len(arrays)])
    return Race(
        partial(bench.run, form.reader, files[0].parent),
        partial(bench.run, form.reader, bench.least(name, arrays[0])),
        {
            peer: partial(seconds_of, partial(bench.share, partial(load, name, peer), files))
            for peer in form.loaders
        },
    )


def load_shard(shard: Path) -> None:
    with tarfile.open(shard) as archive:
        for member in archive:
            content = archive.extractfile(member)
            assert content
            cv2.imdecode(np.frombuffer(content.read(), np.uint8), cv2.IMREAD_UNCHANGED)


def reading_shards(name: str, folder: Folder, random: Any, bench: Bench) -> Race:
    def pack(files: list[Path], to: Path, count: int) -> list[Path]:
        shards = [to / f"{i:03}.tar" for i in range(min(count, len(files)))]
        for shard, part in zip(shards, np.array_split(np.arange(len(files)), len(shards)), strict=True):
            with tarfile.open(shard, "w", format=tarfile.GNU_FORMAT, dereference=True) as archive:
                for i in part:
                    archive.add(files[i], files[i].name)
            force_to_disk(shard)
        return shards

    arrays, reader = arrays_of(random, folder), FORMATS[name].reader
    files = bench.fill("loose", name, arrays, folder.count)
    shards = pack(files, bench.fresh("in"), 2 * bench.threads)
    least = pack(list(bench.least(name, arrays[0]).iterdir()), bench.fresh("least shard"), 1)[0]
    check_read(bench, name, shards[0].parent, files[:DISTINCT])
    return Race(
        partial(bench.run, reader, shards[0].parent),
        partial(bench.run, reader, least),
        {"tarfile and OpenCV": partial(seconds_of, partial(bench.share, load_shard, shards))},
    )


def write_durably(bench: Bench, peer: str, write: Callable[[Path], Iterable[Path]]) -> float:
    """As Foveal does, it first writes all and then waits for each file, and for their folder."""
    out = bench.fresh(peer)
    return seconds_of(lambda: bench.share(force_to_disk, [*write(out), out]))


def convert(name: str, peer: str, out: Path, file: Path) -> Path:
    result = out / (file.stem + FORMATS[name].extension)
    FORMATS[name].savers[peer](str(result), np.load(file))
    return result


def writing(name: str, folder: Folder, random: Any, bench: Bench) -> Race:
    arrays, form = arrays_of(random, folder), FORMATS[name]
    is_volume = "volumes" in form.writer
    arrays = [array if is_volume else np.atleast_3d(array) for array in arrays]
    files = bench.fill("in", "npy", arrays, folder.count)
    reader = f"op: read_npy, layout: {'DHW' if is_volume else 'HWC'}"
    writer = f"{form.writer}, path: 'OUT'"

    bench.run(reader, files[0].parent, writer, limit=len(arrays))
    read, first = next(iter(form.loaders.values())), next(iter(form.savers))
    for array, file in zip(arrays, files, strict=False):
        is_lossy = name == "JPEG"
        truth = read(str(convert(name, first, bench.fresh("truth"), file))) if is_lossy else array
        expect_same(read(str(bench.scratch / "out" / (file.stem + form.extension))), truth)

    def write(peer: str, out: Path) -> list[Path]:
        return bench.share(partial(convert, name, peer, out), files)

    return Race(
        partial(bench.run, reader, files[0].parent, writer),
        partial(bench.run, reader, bench.least("npy", arrays[0]), writer),
        {peer: partial(write_durably, bench, peer, partial(write, peer)) for peer in form.savers},
        lambda peer: bytes_in(bench.scratch / "out") / bytes_in(bench.scratch / peer),
    )


def detection_text(form: str, side: int, item: tuple[int, Any]) -> str:
    """Rows are as write_npy gives them. Nine digits tell every f32 apart."""
    number, rows = item
    x1, y1, x2, y2, score, label = rows[:, 1:7].T
    whole = label.astype(int)

    def lines(template: str, *columns: Any) -> list[str]:
        template = template.replace("#", "%.9g")
        return [template % row for row in zip(*(column.tolist() for column in columns), strict=True)]

    if form == "coco":
        template = f'{{"image_id":{number},"category_id":%d,"bbox":[#,#,#,#],"score":#}}'
        return ",".join(lines(template, whole, x1, y1, x2 - x1, y2 - y1, score))
    if form == "csv":
        return "".join(lines(f'"{number:06}.tif",#,#,#,#,#,%d\n', x1, y1, x2, y2, score, whole))
    if form == "yolo":
        box = [value / side for value in ((x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1)]
        return "".join(lines("%d # # # # #\n", whole, *box, score))
    found = ",".join(lines('{"box":[#,#,#,#],"score":#,"class":%d}', x1, y1, x2, y2, score, whole))
    return f'{{"path":"{number:06}.tif","height":{side},"width":{side},"cut":false,"detections":[{found}]}}\n'


def write_label(out: Path, side: int, item: tuple[int, Any]) -> Path:
    file = out / f"{item[0]:06}.txt"
    file.write_text(detection_text("yolo", side, item))
    return file


def numbers_in(form: str, text: str) -> Any:
    if form in ("csv", "yolo"):
        options: Any = {"delimiter": ",", "skiprows": 1, "usecols": range(1, 7)} if form == "csv" else {}
        return np.loadtxt(io.StringIO(text), **options)
    if form == "coco":
        return [[one["image_id"], one["category_id"], one["score"], *one["bbox"]] for one in json.loads(text)]
    found = [one for line in text.splitlines() for one in json.loads(line)["detections"]]
    return [[one["class"], one["score"], *one["box"]] for one in found]


def writing_detections(form: str, side: int, count: int, random: Any, bench: Bench) -> Race:
    """Each cell of a side x side head gives a box. The start is the whole job without its writer."""
    head = random.uniform(-1, 1, (side, side, 6)).astype(np.float32) + np.array(
        [0, 0, -1, -1, 3, 3], np.float32
    )
    inputs = bench.fresh("in")
    FORMATS["TIFF"].make(str(inputs / "000000.tif"), head)
    for i in range(1, count):
        (inputs / f"{i:06}.tif").hardlink_to(inputs / "000000.tif")
    decode = "op: yolo_box, anchors: [1, 1], class_num: 1, downsample_ratio: 1"
    run = partial(bench.run, FORMATS["TIFF"].reader, inputs, "op: transpose, layout: CHW", decode, "op: nms")
    run("op: write_npy, path: 'OUT'", limit=1)
    items = list(enumerate([np.load(bench.scratch / "out" / "000000.npy")] * count))
    name = "000000.txt" if form == "yolo" else "all"
    writer = f"op: write_detections, format: {form}, path: 'OUT/{'' if form == 'yolo' else name}'"

    def write(items: list[tuple[int, Any]], out: Path) -> list[Path]:
        if form == "yolo":
            return bench.share(partial(write_label, out, side), items)
        texts = bench.share(partial(detection_text, form, side), items)
        header = "path,x1,y1,x2,y2,score,class\n" if form == "csv" else ""
        (out / name).write_text(f"[{','.join(texts)}]" if form == "coco" else header + "".join(texts))
        return [out / name]

    run(writer, limit=2)
    truth = write(items[:2], bench.fresh("truth"))[0]
    found, wanted = (
        np.array(numbers_in(form, file.read_text())) for file in (bench.scratch / "out" / name, truth)
    )
    expect(found.shape == wanted.shape and np.allclose(found, wanted, 1e-6, 1e-6), "the detections differ")
    return Race(
        partial(run, writer),
        run,
        {"Python": partial(write_durably, bench, "Python", partial(write, items))},
        lambda peer: bytes_in(bench.scratch / "out") / bytes_in(bench.scratch / peer),
    )


# For NCHW arrays: the op's words, the dtypes that it is given, and its forms in NumPy and PyTorch.
OPS: dict[str, tuple[list[str], list[str], Callable[[Any], Any], Callable[[Any], Any]]] = {
    "flip": (["axes=W"], ["u1", "i2", "f4"], lambda x: x[..., ::-1].copy(), lambda x: x.flip(-1)),
    "normalize": (
        ["mean=100", "std=64"],
        ["f4"],
        lambda x: np.multiply(np.subtract(x, 100, out=x), 1 / 64, out=x),
        lambda x: x.sub_(100).mul_(1 / 64),
    ),
    "cast": (["dtype=f32"], ["u1", "i2"], lambda x: x.astype(np.float32), lambda x: x.float()),
    "transpose": (
        ["layout=NHWC"],
        ["u1", "f4"],
        lambda x: x.transpose(0, 2, 3, 1).copy(),
        lambda x: x.permute(0, 2, 3, 1).contiguous(),
    ),
}


def one_op(name: str, shape: tuple[int, ...], dtype: str, random: Any, bench: Bench) -> Race:
    """Neither side waits for the disk."""
    words, _, in_numpy, in_torch = OPS[name]
    array = make_array(random, shape, dtype, False)
    file = bench.fill("in", "npy", [array], 1)[0]
    least = bench.fill("least", "npy", [array[:1, :, :2, :2]], 1)[0]

    def foveal(file: Path) -> float:
        return bench.command("op", name, file, *words, "--layout", "NCHW", "-o", bench.fresh("out") / "x.npy")

    def peer(work: Callable[[Any], Any]) -> float:
        result = bench.fresh("peer") / "x.npy"
        return seconds_of(lambda: np.save(result, work(np.load(file))))

    foveal(file)
    expect_same(np.load(bench.scratch / "out" / "x.npy"), in_numpy(array))
    peers = {"NumPy": in_numpy, "PyTorch": lambda x: in_torch(torch.from_numpy(x)).numpy()}
    return Race(
        partial(foveal, file), partial(foveal, least), {key: partial(peer, peers[key]) for key in peers}
    )
