"""A cube's labels as named arrays that need no pickling, for the formats that keep them."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np

from lexten.io.columns import Column
from lexten.io.contents import Labelling

DESCRIPTION = "labelling"

_JSON_TYPES = (str, int, float, bool, type(None))


def encode_labels(labelling: Labelling) -> dict[str, Column]:
    """Return ``labelling`` (JSON) and ``labels_0``, ``labels_1``, ... Objects and uneven text become JSON."""
    arrays, kinds = {}, []
    for number, (dim, labels) in enumerate(labelling.labels.items()):
        kinds.append({"T": "text", "O": "object"}.get(labels.dtype.kind, "array"))
        if kinds[-1] != "array":
            items = labels.tolist()
            for item in items:
                if not isinstance(item, _JSON_TYPES):
                    raise TypeError(
                        f"save: the label {item!r} of dimension {dim!r} is a {type(item).__name__}; "
                        "a file keeps labels that are text, numbers, None or NumPy dates"
                    )
            labels = _json_array(items)
        arrays[f"labels_{number}"] = labels
    description = {"dims": list(labelling.labels), "kinds": kinds, "name": labelling.name}
    return {DESCRIPTION: _json_array(description), **arrays}


def decode_labels(read: Callable[[str], Column]) -> Labelling:
    """Undo ``encode_labels``, given a way to read its arrays by name."""
    description = json.loads(read(DESCRIPTION).tobytes())
    labels = {}
    for number, (dim, kind) in enumerate(zip(description["dims"], description["kinds"], strict=True)):
        array = read(f"labels_{number}")
        if kind != "array":
            array = np.array(
                json.loads(array.tobytes()), np.dtypes.StringDType() if kind == "text" else object
            )
        labels[dim] = array
    return Labelling(labels, description["name"])


def _json_array(document: Any) -> Column:
    return np.frombuffer(json.dumps(document).encode(), np.uint8)
