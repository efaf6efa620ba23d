"""The workloads in OpenCV, on the CPU. Each function is named after a row's job."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
import torch
from peer_case import Case, Form, Forms
from torch_peers import letterbox_frame


def flip(case: Case) -> Forms:
    if "N" not in case.row.layout:
        return
    pixel = (case.row.extent("C"),) if case.row.layout.endswith("C") else ()
    images = [sample.numpy().reshape(-1, case.row.extent("W"), *pixel) for sample in case.samples]
    out = [np.empty_like(image) for image in images]
    yield Form("OpenCV", "by samples", case.in_threads(lambda i: cv2.flip(images[i], 1, out[i])))


def to_planes(case: Case, size: int, place: Callable[[Any], Any], padding_mode: int) -> Forms:
    """Square f32 planes from bytes: by cv2.dnn's one call for this, and step by step after `place`."""
    images = [sample.numpy()[0] for sample in case.samples]
    mean, std = (np.array(case.row.values[key]) for key in ("mean", "std"))
    out = np.empty((len(images), len(mean), size, size), np.float32)

    def in_steps(i: int) -> Any:
        for channel, plane in enumerate(cv2.split(place(images[i]))):
            scale, shift = 1 / (255 * std[channel]), -mean[channel] / std[channel]
            cv2.addWeighted(plane, scale, plane, 0, shift, out[i, channel], cv2.CV_32F)
        return out[i : i + 1]

    yield Form("OpenCV", "steps, by samples", case.in_threads(in_steps))

    if len(mean) > 4:  # more than a cv2.Scalar holds
        return
    # A blob cannot be flipped, so this peer is spared that step.
    blob = cv2.dnn.Image2BlobParams()
    blob.size = (size, size)
    blob.mean = tuple(255 * mean)
    blob.scalefactor = tuple(1 / (255 * std))
    blob.paddingmode = padding_mode
    blob.borderValue = (114,) * len(mean)

    def all_at_once() -> Any:
        cv2.setNumThreads(torch.get_num_threads())
        try:
            return cv2.dnn.blobFromImagesWithParams(images, out, blob)
        finally:
            cv2.setNumThreads(1)

    yield Form("OpenCV blob", "batch", all_at_once)
    one_by_one = case.in_threads(lambda i: cv2.dnn.blobFromImageWithParams(images[i], out[i : i + 1], blob))
    yield Form("OpenCV", "blob, by samples", one_by_one)


def to_tensor(case: Case) -> Forms:
    return to_planes(case, case.row.extent("W"), lambda image: image, cv2.dnn.DNN_PMODE_NULL)


def letterbox(case: Case) -> Forms:
    def place(image: Any) -> Any:
        rows, columns, top, left = letterbox_frame(*image.shape[:2])
        content = cv2.flip(cv2.resize(image, (columns, rows)), 1)
        borders = (top, 640 - rows - top, 640 - columns - left, left)
        return cv2.copyMakeBorder(content, *borders, cv2.BORDER_CONSTANT, value=(114,) * 4)

    return to_planes(case, 640, place, cv2.dnn.DNN_PMODE_LETTERBOX)
