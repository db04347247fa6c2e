"""Whether production could swap one model for the other without noticing."""

from typing import Any

import numpy as np

from churnflow.data.dataset import Dataset
from churnflow.errors import listing
from churnflow.models.model import Model
from churnflow.runtime.forms import tabulate
from churnflow.runtime.values import take


def differences(champion: Model, candidate: Model, data: Dataset, *, pyfunc_only: bool) -> list[str]:
    """Ways in which the candidate is no drop-in, found by sending it the champion's own request."""
    found = []
    flavor = champion.loaded.native_flavor
    if flavor and not pyfunc_only and flavor not in candidate.loaded.flavors:
        found.append(f"it lacks the champion's {flavor} flavor (--pyfunc-only allows that)")
    request = champion.inputs.encode(take(data.features, slice(64)))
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
    if not tabulate(answered).equals(
        tabulate(candidate.loaded.pyfunc.predict(candidate.inputs.encode(take(data.features, slice(64)))))
    ):
        found.append("it reads the champion's input differently, such as its columns in another order")
    if _shape(expected) != _shape(answered):
        found.append(f"it returns {_shape(answered)} where the champion returns {_shape(expected)}")
    elif champion.form.fields != candidate.form.fields[: len(champion.form.fields)]:
        found.append("its output columns mean something other than the champion's")
    elif champion.form.fields != ("label",):
        old, new = (model.answer(take(data.features, slice(1))).classes for model in (champion, candidate))
        if "label" not in champion.form.fields and list(map(str, old)) != list(map(str, new[: len(old)])):
            found.append(f"its class order is {listing(new)}, and the champion's {listing(old)}")
    return found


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
