"""The methods, students and adapters that installed packages register as entry points."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points

# Finding them reads every installed package's metadata, so it is done once.
_installed = cache(entry_points)


def registered(kind: str) -> dict[str, EntryPoint]:
    """Those of the group `churnflow.<kind>`, by name."""
    return {point.name: point for point in _installed().select(group=f"churnflow.{kind}")}
