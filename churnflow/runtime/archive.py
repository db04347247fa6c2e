"""The stored form of a model: a zip file of one JSON index and the arrays that it names."""

import dataclasses
import hashlib
import io
import json
import zipfile
from typing import Any

import numpy as np

from . import encoders, forms, nodes, outside, scorers

# Format 2 added fields with defaults, so format 1 opens as it is.
FORMAT = 2

_TYPES = {
    name: value
    for module in (encoders, forms, nodes, outside, scorers)
    for name, value in vars(module).items()
    if isinstance(value, type) and dataclasses.is_dataclass(value)
}


def store(root: Any) -> bytes:
    """An object that is referred to twice is stored once, and stays one object."""
    objects: list[dict[str, Any]] = []
    numbers: dict[int, int] = {}
    blobs: dict[str, bytes] = {}

    def blob(content: bytes) -> str:
        name = hashlib.sha256(content).hexdigest()[:24]
        blobs[name] = content
        return name

    def plain(value: Any) -> Any:
        if dataclasses.is_dataclass(value):
            if id(value) not in numbers:
                fields = {field.name: plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
                numbers[id(value)] = len(objects)
                objects.append({"type": type(value).__name__, "fields": fields})
            return {"object": numbers[id(value)]}
        if isinstance(value, np.ndarray):
            np.save(buffer := io.BytesIO(), value, allow_pickle=False)
            return {"array": blob(buffer.getvalue())}
        if isinstance(value, bytes):
            return {"bytes": blob(value)}
        if isinstance(value, dict):
            return {"mapping": {key: plain(item) for key, item in value.items()}}
        if isinstance(value, tuple | list):
            return [plain(item) for item in value]
        return value.item() if isinstance(value, np.generic) else value

    index = {"format": FORMAT, "root": plain(root), "objects": objects}
    with zipfile.ZipFile(result := io.BytesIO(), "w") as archive:
        for name, content in {"index.json": json.dumps(index).encode(), **blobs}.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return result.getvalue()


def restore(stored: bytes) -> Any:
    archive = zipfile.ZipFile(io.BytesIO(stored))
    index = json.loads(archive.read("index.json"))
    if index["format"] > FORMAT:
        raise ValueError(f"The model has format {index['format']}, which needs a newer churnflow.")
    objects: list[Any] = []

    def live(value: Any) -> Any:
        match value:
            case {"object": number}:
                return objects[number]
            case {"array": name}:
                return np.load(io.BytesIO(archive.read(name)), allow_pickle=False)
            case {"bytes": name}:
                return archive.read(name)
            case {"mapping": items}:
                return {key: live(item) for key, item in items.items()}
            case list():
                return tuple(live(item) for item in value)
        return value

    for entry in index["objects"]:
        objects.append(_TYPES[entry["type"]](**live({"mapping": entry["fields"]})))
    return live(index["root"])
