"""A model's files: their hash, to which a verdict is bound, and their bytes."""

import hashlib
import io
import json
import zipfile
from pathlib import Path

import yaml

# Saving or registering a model writes these anew, and none of them bears on what it answers.
_BOOKKEEPING = "artifact_path", "model_id", "model_uuid", "run_id", "utc_time_created"


def model_files(folder: Path) -> list[Path]:
    """Without the caches that loading it leaves."""
    files = (file for file in sorted(folder.rglob("*")) if file.is_file())
    return [file for file in files if "__pycache__" not in file.relative_to(folder).parts]


def zipped(folder: Path) -> bytes:
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for file in model_files(folder):
            # Without the files' times, the same model gives the same bytes.
            archive.writestr(zipfile.ZipInfo(file.relative_to(folder).as_posix()), file.read_bytes())
    return content.getvalue()


def content_hash(folder: Path) -> str:
    digests = {}
    for file in model_files(folder):
        with file.open("rb") as content:
            digests[file.relative_to(folder).as_posix()] = hashlib.file_digest(content, "sha256").hexdigest()
    description = yaml.safe_load((folder / "MLmodel").read_bytes())
    digests["MLmodel"] = yaml.safe_dump({key: description[key] for key in description if key not in _BOOKKEEPING})
    return hashlib.sha256(json.dumps(digests, sort_keys=True).encode()).hexdigest()
