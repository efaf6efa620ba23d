"""Compares a peer's output with Foveal's, to notice a peer that does less work or other work.

It is no test of exactness: libraries round differently, and place a few pixels otherwise.
"""

from typing import Any

import torch
from detection_data import Limits
from peer_case import Form, in_layout, load_saved
from rows import Result

TOLERANCE = 0.01  # of the output's range: two levels of a byte
OUTLIERS = 0.05  # the share of values that may differ by more than the tolerance


def samples_of(output: Any, port: int) -> list[Any]:
    if isinstance(output, list):
        return [array for part in output for array in samples_of(part, port)]
    return [torch.as_tensor(output[port] if isinstance(output, tuple) else output)]


def flat(arrays: list[Any]) -> Any:
    return torch.cat([array.cpu().reshape(-1).double() for array in arrays])


def difference(form: Form, output: Any, result: Result) -> str:
    """Nothing if they agree."""
    row = result.row
    if row.kind == "detect":
        count, wanted = sum(map(len, samples_of(output, 0))), load_saved(result.saved, "output0")[0]
        at_limit = len(wanted) and wanted[:, 0].long().bincount().max() == Limits.of(row).max_detections
        agrees = abs(count - len(wanted)) <= OUTLIERS * len(wanted) or (at_limit and count > len(wanted))
        return "" if agrees else f"keeps {count} boxes, not {len(wanted)}"
    for port in range(len(result.report["outputs"])):
        arrays, saved = samples_of(output, port), load_saved(result.saved, f"output{port}")
        arrays = [in_layout(array, form.layout) for array in arrays] if form.layout else arrays
        if not all(array.is_contiguous() for array in arrays):
            return f"output {port} is not dense in Foveal's layout"
        if port == 0 and arrays[0].dtype != saved[0].dtype:
            return f"gives {arrays[0].dtype}, not {saved[0].dtype}"
        given, wanted = flat(arrays), flat(saved).nan_to_num(posinf=0, neginf=0)
        if len(given) != len(wanted):
            return f"output {port} has {len(given)} values, not {len(wanted)}"
        tolerance = max(
            TOLERANCE * float(max(wanted.max() - wanted.min(), wanted.abs().max())),
            0 if saved[0].is_floating_point() else 1,
        )
        share = 1 - float(
            ((given.nan_to_num(posinf=0, neginf=0) - wanted).abs() <= tolerance).double().mean()
        )
        if share > OUTLIERS and not form.approximate:
            return f"{share:.0%} of output {port} differs"
    return ""
