"""Pooling, resizing and NMS in ONNX Runtime, on the CPU. Each public function is named after a row's kind."""

import random
from typing import Any

import numpy as np
import onnxruntime
import torch
from detection_data import Limits
from onnx import helper, numpy_helper
from peer_case import Call, Case, Form, Forms, canonical
from recipes import Resize, Window, recipe

VERSION = onnxruntime.__version__


def session(op: str, inputs: dict[str, Any], constants: dict[str, Any], **attributes: Any) -> Any:
    """A model of one node. A constant of None is an input that the node goes without."""
    names = [*inputs, *(name if value is not None else "" for name, value in constants.items())]
    graph = helper.make_graph(
        [helper.make_node(op, names, ["y"], **attributes)],
        op,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), [None] * x.ndim)
            for name, x in inputs.items()
        ],
        [helper.make_empty_tensor_value_info("y")],
        [numpy_helper.from_array(value, name) for name, value in constants.items() if value is not None],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def bound(model: Any, x: Any) -> Call:
    """With its output allocated beforehand."""
    y = model.run(None, {"x": x})[0]
    binding = model.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_output("y", "cpu", 0, y.dtype, y.shape, y.ctypes.data)

    def call() -> Any:
        model.run_with_iobinding(binding)
        return y

    return call


def pool(case: Case) -> Forms:
    """It pools only with channels first."""
    row, window, is_max = case.row, Window.of(case.step), case.row.job == "max_pool"
    if row.layout.endswith("C") or row.dtype not in (("f32", "u8") if is_max and window else ("f32",)):
        return
    if row.outputs == 2:  # its indices count otherwise
        return
    op, rank = "MaxPool" if is_max else "AveragePool", len(row.axes)
    attributes: dict[str, Any] = {}
    if window:
        attributes = {"kernel_shape": [window.kernel] * rank, "strides": [window.stride] * rank}
        attributes |= {"pads": [window.pad] * 2 * rank, "dilations": [window.dilation] * rank}
        attributes |= {"ceil_mode": int(window.ceil_mode)}
        attributes |= {} if is_max else {"count_include_pad": int(case.step.get("count_include_pad", False))}
    example = {"x": canonical(case.samples[0], row.layout).numpy()}
    model = session(op if window else f"Global{op}", example, {}, **attributes)
    yield from case.eager("ONNX Runtime", op, lambda x: bound(model, canonical(x, row.layout).numpy()))


def image(case: Case) -> Forms:
    """Only `resize` to a given size, by itself."""
    row = case.row
    if row.job != "resize" or "size" not in case.step or row.dtype not in ("u8", "f32"):
        return
    actions = recipe(row, row.size, random.Random(0)).actions
    if not actions or not isinstance(action := actions[0], Resize) or action.interpolation == "area":
        return
    last = row.layout.endswith("C")
    if action.interpolation != "nearest" and (last or action.interpolation == "cubic") and len(row.axes) == 3:
        return
    if action.interpolation == "cubic" and not action.antialias and (last or row.dtype == "u8"):
        return

    def array(x: Any) -> Any:
        view = canonical(x, row.layout)
        return (view.movedim(1, -1) if last else view).numpy()

    example = array(case.samples[0] if row.ragged else case.batch)
    channels = row.extent("C")
    sizes = np.array(
        [len(example), *action.size, channels] if last else [len(example), channels, *action.size]
    )
    attributes = {"mode": action.interpolation, "nearest_mode": "round_prefer_ceil"}
    model = session(
        "Resize",
        {"x": example},
        {"roi": None, "scales": None, "sizes": sizes},
        **attributes
        | ({"antialias": 1, "cubic_coeff_a": -0.5, "exclude_outside": 1} if action.antialias else {}),
    )
    yield from case.eager("ONNX Runtime", "Resize", lambda x: bound(model, array(x)))


def detect(case: Case) -> Forms:
    """It is given the scores by class, as it wants them, and is spared the limit for an image."""
    limits = Limits.of(case.row)
    if case.row.job != "nms" or case.row.dtype != "f32" or limits.class_agnostic:
        return
    inputs = {"boxes": case.inputs[0].numpy(), "scores": case.inputs[1].mT.contiguous().numpy()}
    constants = {
        "most": np.array([limits.max_detections]),
        "iou": np.array([limits.iou_threshold], np.float32),
    }
    constants |= {"score": np.array([limits.score_threshold], np.float32)}
    model = session("NonMaxSuppression", inputs, constants)
    yield Form("ONNX Runtime", "NonMaxSuppression", lambda: model.run(None, inputs)[0])
