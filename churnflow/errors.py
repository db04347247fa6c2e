"""The exceptions that churnflow raises on purpose."""

import difflib
import importlib
import traceback
from collections.abc import Iterable
from dataclasses import dataclass
from types import ModuleType


class ChurnflowError(Exception):
    """The job could not be finished. The message says why."""


class InputError(ChurnflowError, ValueError):
    """An argument, file or setting is wrong. Commands exit with 2."""


class _TrainingTraceback(Exception):
    """Holds the text of a traceback from another process."""


@dataclass(frozen=True)
class Failure:
    """An error in training, in a form that can leave a trial."""

    message: str
    traceback: str | None = None
    is_bad_input: bool = False

    @classmethod
    def of(cls, error: Exception) -> "Failure":
        words = str(error) if isinstance(error, ChurnflowError) else f"{type(error).__name__}: {error}"
        return cls(words, "".join(traceback.format_exception(error)), isinstance(error, InputError))

    def __str__(self) -> str:
        return self.message

    def as_error(self, context: str) -> ChurnflowError:
        error = (InputError if self.is_bad_input else ChurnflowError)(f"{context}: {self.message}")
        error.__cause__ = _TrainingTraceback(f"\n{self.traceback}") if self.traceback else None
        return error


def listing(values: Iterable[object], limit: int = 8) -> str:
    """The first few values, for a message."""
    names = [repr(value)[:60] for value in values]
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def unknown(what: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not one of those allowed."""
    names = list(known)
    close = difflib.get_close_matches(str(name), names, n=1)
    hint = f"Did you mean {close[0]!r}?" if close else f"Choose from {listing(names, 20)}."
    return InputError(f"There is no {what} {name!r}. {hint}")


def optional_import(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"This needs {module}, which does not import ({error}). Install it with: pip install {extra}"
        ) from error
