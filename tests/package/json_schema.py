"""json_schema.py FOVEAL FOLDER...: checks `foveal ops --json-schema` on each pipeline, and on wrong ones."""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import jsonschema
import yaml

RIGHT = [
    "steps: [{op: cast, dtype: F16, scale: 1./255.}]",
    "steps: [{op: nms, score_threshold: 5e-4, max_per_class: none, multi_label: 'No'}]",
    "{vars: {axes: [0, W]}, steps: [{op: flip, axes: '${axes}', backend: serial}]}",
]
WRONG = [
    "steps: []",
    "{step: [], steps: [{op: to_tensor}]}",
    "steps: [{op: flop, axes: 0}]",
    "steps: [{op: flip}]",
    "steps: [{op: flip, axes: [[0]]}]",
    "steps: [{op: flip, axes: 0, axis: 0}]",
    "steps: [{op: nms, iou_threshold: 2}]",
    "steps: [{op: cast, dtype: f8}]",
    "steps: [{op: resize, size: 1.5}]",
]


def explain(foveal: str, text: str) -> subprocess.CompletedProcess[str]:
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
        file.write(text)
        file.flush()
        return subprocess.run([foveal, "explain", file.name], capture_output=True, text=True, check=False)


def main() -> None:
    foveal, *folders = sys.argv[1:]
    schema = json.loads(subprocess.check_output([foveal, "ops", "--json-schema"]))
    jsonschema.Draft7Validator.check_schema(schema)
    validator = jsonschema.Draft7Validator(schema)
    files = [file for folder in folders for file in Path(folder).glob("*.yaml")]
    assert files, "there are no pipelines"
    for file in files:
        validator.validate(yaml.safe_load(file.read_text()))
    for text in RIGHT + WRONG:
        assert validator.is_valid(yaml.safe_load(text)) == (text in RIGHT), f"the schema misjudges {text}"
        assert (explain(foveal, text).returncode == 0) == (text in RIGHT), f"Foveal disagrees on {text}"
    keys = re.search(r"the keys are ([\w, ]+)", explain(foveal, "unheard_of: 1").stderr)
    assert keys and set(keys[1].split(", ")) == set(schema["properties"]), "the top-level keys differ"
    print(f"the JSON Schema takes {len(files)} pipelines, and refuses {len(WRONG)} wrong ones")


if __name__ == "__main__":
    main()
