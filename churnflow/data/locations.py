"""From a path, a glob or an object store's URI to the files that it stands for."""

import glob
import hashlib
import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import NamedTuple, Self
from urllib.parse import unquote

from fsspec.implementations.arrow import ArrowFSWrapper
from pyarrow import ArrowException, fs

from churnflow.errors import InputError

_URI = re.compile(r"(?P<scheme>\w{2,})://(?P<keys>[^/@]*:[^@]*@)?(?P<host>[^/?]*)(?P<path>[^?]*)(?P<options>\?.*)?")
# With Spark's name for S3.
_STORES = {"s3": "s3", "s3a": "s3", "gs": "gs", "abfs": "abfs", "abfss": "abfss"}


class Origin(NamedTuple):
    """Where rows were read from, with no secrets. `digest` is of the files' names, sizes and times."""

    uri: str
    digest: str


def without_secrets(source: str | os.PathLike[str]) -> str:
    """A URI can carry keys before its host, and tokens among its options."""
    uri = _URI.fullmatch(text := os.fspath(source))
    return f"{uri['scheme']}://{uri['host']}{uri['path']}" if uri else text


@dataclass(frozen=True)
class Location:
    """A file, or the visible files in a folder or under a glob.

    Attributes:
        name: For messages.
        base: The folder below which names such as `day=3` are partitions.
        hidden: The other files, among which a table format keeps its log.
    """

    name: str
    origin: Origin
    filesystem: fs.FileSystem
    base: str
    files: tuple[str, ...]
    hidden: tuple[str, ...] = ()
    is_one_file: bool = False

    @classmethod
    def of(cls, source: str | os.PathLike[str]) -> Self:
        shown = without_secrets(source)
        with reading(shown):
            filesystem, path = _filesystem(os.fspath(source))
            store, found = ArrowFSWrapper(filesystem), filesystem.get_file_info(path)
            base, is_one_file = path, found.type == fs.FileType.File
            if is_one_file:
                base, listed = posixpath.dirname(path), {path: store.info(path)}
            elif found.type == fs.FileType.Directory:
                listed = store.find(path, detail=True)
            elif glob.has_magic(path):
                base = posixpath.dirname(re.split(r"[*?[]", path)[0])
                # What a glob matches may be folders, as with `day=2026-03-*`.
                matches = store.glob(path)
                listed = {name: info for match in matches for name, info in store.find(match, detail=True).items()}
            else:
                raise InputError(f"There is no file {shown!r}.")
        names = sorted(listed, key=_in_natural_order)
        hidden = {name for name in names if not is_one_file and _is_hidden(PurePosixPath(name).relative_to(base))}
        if not (files := tuple(name for name in names if name not in hidden and listed[name]["size"])):
            raise InputError(f"There are no rows in {posixpath.basename(shown.rstrip('/'))}.")
        facts = [(posixpath.relpath(name, base), listed[name]["size"], str(listed[name]["mtime"])) for name in names]
        uri = path if isinstance(filesystem, fs.LocalFileSystem) else shown
        origin = Origin(uri, hashlib.sha256(ascii(facts).encode()).hexdigest())
        return cls(posixpath.basename(path), origin, filesystem, base, files, tuple(sorted(hidden)), is_one_file)

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, fs.LocalFileSystem)

    def on_disk(self, file: str, scratch: str) -> Path:
        """The file itself, or a copy of it in `scratch`."""
        if self.is_local:
            return Path(file)
        copy = Path(scratch, posixpath.basename(file))
        fs.copy_files(file, str(copy), source_filesystem=self.filesystem, destination_filesystem=fs.LocalFileSystem())
        return copy

    def partitions(self, file: str) -> dict[str, str]:
        folders = (part.partition("=") for part in PurePosixPath(file).relative_to(self.base).parts[:-1])
        return {unquote(name): unquote(value) for name, sign, value in folders if sign}


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn what a file or a store can raise into one clear error."""
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, EOFError, LookupError, ArrowException) as error:
        words = re.sub(r"\w+://\S+", lambda uri: without_secrets(uri[0]), (str(error) or repr(error)).splitlines()[0])
        raise InputError(f"Cannot read {name}: {words}") from None


def _filesystem(source: str) -> tuple[fs.FileSystem, str]:
    if not (uri := _URI.fullmatch(source)) or uri["scheme"] == "file":
        path = fs.FileSystem.from_uri(source)[1] if uri else source
        return fs.LocalFileSystem(), Path(os.path.abspath(os.path.expanduser(path))).as_posix()
    if uri["scheme"] not in _STORES:
        raise InputError(f"Data can come from s3://, gs://, abfs:// or this machine, not from {uri['scheme']}://.")
    # The path is left out, since a URI cannot hold the spaces and brackets that a path can.
    root = f"{_STORES[uri['scheme']]}://{uri['keys'] or ''}{uri['host']}{uri['options'] or ''}"
    filesystem, bucket = fs.FileSystem.from_uri(root)
    return filesystem, (bucket + uri["path"]).strip("/")


def _is_hidden(path: PurePosixPath) -> bool:
    """As Spark has it, which leaves `_SUCCESS`, `_temporary` and checksums beside the data."""
    return any(part.startswith(".") or (part.startswith("_") and "=" not in part) for part in path.parts)


def _in_natural_order(name: str) -> list[str | int]:
    """So that `month=2` comes before `month=10`."""
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]+)", name))]
