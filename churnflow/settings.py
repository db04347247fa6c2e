"""The base of everything that users can write in YAML."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, Self

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from churnflow.errors import InputError
from churnflow.limits import MAX_SETTINGS_BYTES

Document = str | PathLike[str] | Mapping[Any, Any]


class _TextLoader(yaml.BaseLoader):
    """Leaves every value as text, so that a class called `no` or `007` stays what it is."""

    def construct_scalar(self, node: Any) -> Any:
        return None if node.style is None and node.value in ("", "~", "null") else node.value

    def compose_node(self, parent: Any, index: Any) -> Any:
        # Nested aliases let a tiny file expand without bound.
        if self.check_event(yaml.AliasEvent):
            raise yaml.YAMLError("aliases (*name) are not supported; write the value out")
        return super().compose_node(parent, index)

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            raise yaml.YAMLError(f"a key appears twice in the block at line {node.start_mark.line + 1}")
        return mapping


def read_mapping(source: Document, what: str) -> dict[Any, Any]:
    """A mapping as given, from a YAML file, or from YAML text in braces."""
    if isinstance(source, Mapping):
        return dict(source)
    try:
        if str(source).lstrip().startswith("{"):
            text = str(source).encode()
        else:
            with Path(source).expanduser().open("rb") as file:
                text = file.read(MAX_SETTINGS_BYTES + 1)
        if len(text) > MAX_SETTINGS_BYTES:
            raise InputError(f"The {what} file {source} is over the limit of {MAX_SETTINGS_BYTES:,} bytes.")
        content = yaml.load(text, _TextLoader)
    except OSError as error:
        raise InputError(f"Cannot read the {what} file {source}: {error.strerror}.") from error
    except (yaml.YAMLError, RecursionError) as error:
        problem = " ".join(str(error).split())
        raise InputError(f"The {what} in {source} is not valid UTF-8 YAML: {problem}") from error
    # An empty policy is more likely a failed copy than a student_request for the defaults.
    if not isinstance(content, dict) and (content is not None or what != "config"):
        raise InputError(f"The {what} in {source} must be a mapping of names to values.")
    return content or {}


class Settings(BaseModel):
    """Validated, unchangeable settings that refuse unknown keys."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True
    )

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise InputError(" ".join(type(self)._explain(item) for item in error.errors()[:3])) from None

    @classmethod
    def _explain(cls, problem: Any) -> str:
        where = ".".join(str(step) for step in problem["loc"])
        if problem["type"] == "extra_forbidden":
            return f"Unknown setting {where!r}. The settings here are: {', '.join(cls.model_fields) or 'none'}."
        if problem["type"] == "value_error":
            return (f"In {where!r}: " if where else "") + str(problem["ctx"]["error"])
        got = "" if problem["type"] == "missing" else f", got {str(problem['input'])[:60]!r}"
        return f"Setting {where!r}: {problem['msg']}{got}."

    @classmethod
    def load(cls, source: Self | Document | None) -> Self:
        """The settings from an instance, a mapping or a YAML file; the defaults from None."""
        if isinstance(source, cls):
            return source
        assert not isinstance(source, Settings)
        values = {} if source is None else read_mapping(source, cls.__name__.lower())
        return cls(**{str(key): value for key, value in values.items()})
