"""What a served model runs.

Every model carries a copy of this package under a name of its own. So it imports nothing else of
churnflow, and its imports of itself are relative.
"""

from .archive import restore
from .served import Served


def _load_pyfunc(path: str) -> Served:
    with open(path, "rb") as file:
        return Served(file.read())


__all__ = ["Served", "restore"]
