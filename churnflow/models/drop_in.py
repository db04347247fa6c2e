"""Whether production could swap one model for the other without noticing."""

from contextlib import suppress
from typing import Any

import numpy as np

from churnflow.data.dataset import Dataset
from churnflow.errors import listing
from churnflow.models.loading import Loaded
from churnflow.models.model import Model
from churnflow.runtime.forms import tabulate
from churnflow.runtime.values import take

_ROWS = 256
# MLflow's wrappers of these take params and pass none of them on.
_FLAVORS_WITHOUT_PARAMS = "sklearn", "lightgbm"


def differences(champion: Model, candidate: Model, data: Dataset, *, pyfunc_only: bool) -> list[str]:
    """Ways in which the candidate is no drop-in, found by sending it the champion's own request."""
    found, rows = [], data.take(np.arange(min(len(data), _ROWS)))
    flavor = champion.loaded.native_flavor
    if flavor and not pyfunc_only and flavor not in candidate.loaded.flavors:
        found.append(f"it lacks the champion's {flavor} flavor (--pyfunc-only allows that)")
    if _fails_beside_a_gpu(candidate.loaded) and not _fails_beside_a_gpu(champion.loaded):
        found.append("it does not load on a host with a GPU (give its python_function flavor `config: {device: cpu}`)")
    request, own_request = (model.inputs.encode(model.cast(rows).features) for model in (champion, candidate))
    expected = champion.loaded.pyfunc.predict(request)
    try:
        answered = candidate.loaded.pyfunc.predict(request)
        candidate.loaded.pyfunc.predict(take(request, slice(1)))
    except Exception:  # Predicting runs the model's own code.
        missing = [name for name in candidate.inputs.columns if name not in champion.inputs.columns]
        return [
            *found,
            f"it needs the further columns {listing(missing)}" if missing else "it refuses the champion's input",
        ]
    if not tabulate(answered).equals(tabulate(candidate.loaded.pyfunc.predict(own_request))):
        found.append("it reads the champion's input differently, such as its columns in another order")
    if ignored := _ignored_params(champion, candidate, request):
        found.append(f"it ignores the champion's params {listing(ignored)}")
    if _shape(expected) != _shape(answered):
        found.append(f"it returns {_shape(answered)} where the champion returns {_shape(expected)}")
    elif champion.form.fields != candidate.form.fields[: len(champion.form.fields)]:
        found.append("its output columns mean something other than the champion's")
    elif "label" not in champion.form.fields:
        old, new = (model.score(rows.take(np.arange(1))).classes for model in (champion, candidate))
        if list(map(str, old)) != list(map(str, new[: len(old)])):
            found.append(f"its class order is {listing(new)}, and the champion's {listing(old)}")
    return found


def _fails_beside_a_gpu(loaded: Loaded) -> bool:
    """MLflow moves a PyTorch model to any GPU unless told not to, and an exported program cannot be moved."""
    exported = loaded.folder is not None and (loaded.folder / "data" / "model.pt2").exists()
    pinned = (loaded.flavors.get("python_function", {}).get("config") or {}).get("device")
    return exported and not pinned and all(part.is_cpu for part in loaded.raw.parameters())


def heeded_params(model: Model) -> dict[str, Any]:
    """The params of its signature that can reach the model, with their defaults."""
    specs = getattr(getattr(model.loaded.signature, "params", None), "params", ())
    takes_none = model.own is not None or model.loaded.native_flavor in _FLAVORS_WITHOUT_PARAMS
    return {} if takes_none else {spec.name: spec.default for spec in specs}


def _ignored_params(champion: Model, candidate: Model, request: Any) -> list[str]:
    own = heeded_params(candidate)
    return [
        name
        for name, default in heeded_params(champion).items()
        if name not in own
        or (_reacts(champion, request, name, default) and not _reacts(candidate, request, name, default))
    ]


def _reacts(model: Model, request: Any, name: str, default: Any) -> bool:
    others: list[Any] = []
    if isinstance(default, bool):
        others = [not default]
    elif isinstance(default, int | float):
        others = [type(default)(value) for value in (default / 2, (default + 1) / 2, default + 1)]
    usual = tabulate(model.loaded.pyfunc.predict(request, params={name: default}))
    for value in others:
        with suppress(Exception):  # A value that the model refuses says nothing.
            if not tabulate(model.loaded.pyfunc.predict(request, params={name: value})).equals(usual):
                return True
    return False


def _shape(output: Any) -> str:
    table = tabulate(output)
    kinds = {
        {"b": "booleans", "i": "integers", "u": "integers", "f": "floats"}.get(kind.kind, "text")
        for kind in table.dtypes
    }
    if isinstance(output, np.ndarray):
        return f"a {output.ndim}-D array of {' and '.join(sorted(kinds))}"
    names = [
        name
        for name, kind in table.dtypes.items()
        if isinstance(name, str) and (kind.kind != "f" or len(table.columns) <= 2)
    ]
    return f"a {type(output).__name__} of {' and '.join(sorted(kinds))}" + (f" named {listing(names)}" if names else "")
