"""Image folders. One that is too large for memory stays on disk, and is decoded by batch."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from churnflow.console import progress
from churnflow.data.fingerprints import hash_features
from churnflow.errors import InputError

MOST_BYTES_IN_MEMORY = 256 * 2**20
ENDINGS = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".tif", ".tiff"}
_FILES_AT_ONCE, _FILES_FOR_PROGRESS = 16, 20_000
# Each channel's mean and then its deviation, for pixels from 0 to 1.
_NORMALIZATIONS = {"imagenet": "0.485,0.456,0.406,0.229,0.224,0.225", "unit": "0,0,0,1,1,1"}


@dataclass(frozen=True)
class Decoder:
    """With `normalization`, an image is channels-first float32. Without, it is channels-last uint8."""

    size: int | None = None
    normalization: tuple[float, ...] | None = None

    @classmethod
    def of(cls, size: int | None, normalize: str | None) -> Self:
        if normalize is None:
            return cls(size)
        try:
            numbers = tuple(map(float, _NORMALIZATIONS.get(normalize, normalize).split(",")))
        except ValueError:
            numbers = ()
        if len(numbers) != 6 or not np.isfinite(numbers).all() or min(numbers[3:]) <= 0:
            raise InputError(
                "--normalize must be imagenet, unit, or three means and three deviations as in "
                f"0.5,0.5,0.5,0.25,0.25,0.25, got {normalize!r}."
            )
        return cls(size, numbers)

    def __call__(self, source: str | np.ndarray) -> np.ndarray:
        """`source` is a file, or an image that was decoded before."""
        from PIL import Image, ImageOps

        if isinstance(source, np.ndarray):
            return source
        try:
            with Image.open(source) as opened:
                image = ImageOps.exif_transpose(opened).convert("RGB")
        except (OSError, ValueError, Image.DecompressionBombError) as error:
            raise InputError(f"Cannot read the image {source}: {error}") from error
        pixels = np.asarray(ImageOps.fit(image, (self.size, self.size)) if self.size else image)
        if self.normalization is None:
            return pixels
        mean, deviation = np.array(self.normalization, dtype=np.float32).reshape(2, 3, 1, 1)
        scaled = pixels.transpose(2, 0, 1).astype(np.float32, order="C")
        scaled /= 255
        scaled -= mean
        return np.divide(scaled, deviation, out=scaled)


def _in_threads[Result](work: Callable[[Any], Result], sources: np.ndarray) -> Iterator[Result]:
    """A few at a time, so that results do not pile up."""
    with ThreadPoolExecutor() as threads:
        for start in range(0, len(sources), _FILES_AT_ONCE):
            yield from threads.map(work, sources[start : start + _FILES_AT_ONCE])


@dataclass(frozen=True, eq=False)
class ImageFiles:
    """Stands in for an array of images. Choosing rows decodes nothing; iterating and `np.asarray` do.

    Attributes:
        sources, hashes: Each image's file, and what `hash_features` gives for it.
        row_shape: That of the first image.
        uneven: If others differ from it, the error for a model that needs one size.
    """

    sources: np.ndarray
    hashes: np.ndarray
    decoder: Decoder
    row_shape: tuple[int, ...]
    dtype: np.dtype
    uneven: str | None = None
    is_on_disk = True

    def __len__(self) -> int:
        return len(self.sources)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), *self.row_shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def originals(self) -> list[str] | None:
        """The files, unless decoding changes their images."""
        is_plain = self.decoder == Decoder() and all(isinstance(source, str) for source in self.sources)
        return self.sources.tolist() if is_plain else None

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return replace(self, sources=self.sources[rows], hashes=self.hashes[rows])

    def __iter__(self) -> Iterator[np.ndarray]:
        return _in_threads(self.decoder, self.sources)

    def astype(self, dtype: Any) -> Self:
        if self.uneven:
            raise InputError(self.uneven)
        return replace(self, dtype=np.dtype(dtype))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.fromiter(self, (self.astype(dtype or self.dtype).dtype, self.row_shape), len(self))

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        """Any other of NumPy's functions would decode every image, so it raises a TypeError."""
        if function is np.ndim:
            return self.ndim
        if function is not np.concatenate:
            return NotImplemented
        parts = [part if isinstance(part, ImageFiles) else self._holding(part) for part in arguments[0]]
        is_alike = all(part.row_shape == self.row_shape for part in parts)
        return replace(
            self,
            sources=np.concatenate([part.sources for part in parts]),
            hashes=np.concatenate([part.hashes for part in parts]),
            uneven=next(filter(None, (part.uneven for part in parts)), None if is_alike else _uneven("The folders")),
        )

    def _holding(self, images: np.ndarray) -> Self:
        sources = np.fromiter(images, dtype=object, count=len(images))
        return replace(self, sources=sources, hashes=hash_features(images, ()), row_shape=images.shape[1:], uneven=None)


def _uneven(which: str) -> str:
    return f"{which} differ in size. Give one for all with --image-size."


def image_names(folder: Path) -> list[Path]:
    """Relative to the folder, which has one subfolder per class."""
    names = (file.relative_to(folder) for file in sorted(folder.glob("*/**/*")) if file.suffix.lower() in ENDINGS)
    if not (visible := [name for name in names if not any(part.startswith(".") for part in name.parts)]):
        raise InputError(f"{folder} has no images. An image folder has one subfolder per class.")
    return visible


def read_images(folder: Path, names: Sequence[Path], decoder: Decoder) -> Any:
    """An array if they have one size and fit in memory, else `ImageFiles`. Every file is tried now."""

    def with_hash(file: str) -> tuple[np.ndarray, int]:
        return (image := decoder(file)), hash_features(image[None], ())[0]

    files = np.array([str(folder.absolute() / name) for name in names], dtype=object)
    first, uneven, hashes = decoder(files[0]), None, np.empty(len(files), dtype=np.uint64)
    fits = first.nbytes * len(files) <= MOST_BYTES_IN_MEMORY
    kept = np.empty((len(files) if fits else 0, *first.shape), dtype=first.dtype)
    is_slow = not fits or len(files) > _FILES_FOR_PROGRESS
    with progress(f"Reading {len(files):,} images", len(files), shown=is_slow) as done:
        for row, (image, hashed) in enumerate(_in_threads(with_hash, files)):
            hashes[row] = hashed
            if image.shape != first.shape:
                uneven = uneven or _uneven(f"{names[row]} and {names[0]}")
            elif fits:
                kept[row] = image
            done(row + 1)
    return kept if fits and not uneven else ImageFiles(files, hashes, decoder, first.shape, first.dtype, uneven)
