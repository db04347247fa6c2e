"""From the methods and values that the user allows, to the settings that get tried."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, get_origin

import numpy as np
from pydantic import model_validator

from churnflow.errors import InputError, optional_import
from churnflow.limits import MAX_STUDENTS
from churnflow.methods import Method, method_named
from churnflow.search.config import Config
from churnflow.settings import Settings

DEFAULT_METHODS = (
    "distillation",
    "anchor",
    "label_smoothing",
    "focal",
    "warm_start",
    "interpolation",
    "blend",
    "guard",
    "distilled_guard",
    "merge",
)
_OPTUNA_ROUNDS = 3


class Range(Settings):
    min: float
    max: float
    log: bool = False

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min >= self.max or (self.log and self.min <= 0):
            raise ValueError("A range needs min below max, and above 0 on a log scale.")
        return self


@dataclass(frozen=True)
class Space:
    """One method, with a list of choices or a range for each hyperparameter. `asked` is false for a default."""

    kind: type[Method]
    values: dict[str, list[Any] | Range]
    asked: bool

    def at(self, point: Mapping[str, Any]) -> Method:
        whole = {
            name: round(value) for name, value in point.items() if isinstance(value, float) and self._is_whole(name)
        }
        try:
            return self.kind(**dict(point) | whole)
        except InputError as error:
            raise InputError(f"In the method {self.kind.name!r}: {error}") from error

    def _is_whole(self, name: str) -> bool:
        return (
            isinstance(self.values[name], Range)
            and getattr(self.kind.model_fields.get(name), "annotation", None) is int
        )

    def grid(self) -> list[Method]:
        """A range gives its two ends."""
        choices = [[values.min, values.max] if isinstance(values, Range) else values for values in self.values.values()]
        if math.prod(map(len, choices)) > MAX_STUDENTS:
            raise InputError(f"The grid of {self.kind.name!r} is over the limit of {MAX_STUDENTS:,} students.")
        return [self.at(dict(zip(self.values, point, strict=True))) for point in itertools.product(*choices)]

    def domains(self) -> dict[str, Any]:
        from ray import tune

        def domain(values: list[Any] | Range) -> Any:
            if not isinstance(values, Range):
                return tune.choice(values)
            return (tune.loguniform if values.log else tune.uniform)(values.min, values.max)

        return {name: domain(values) for name, values in self.values.items()}


def spaces(config: Config, names: str | Sequence[str] | None = None) -> list[Space]:
    """`names` from the command line choose among the methods, and the file still sets their values."""
    names = [names] if isinstance(names, str) else names
    given, found = config.methods or {}, []
    asked = bool(names) or config.methods is not None
    for name in dict.fromkeys([*given, *(names or (given if asked else DEFAULT_METHODS))]):
        if name == "baseline":
            continue
        kind, blocks = method_named(name), given.get(name) or {}
        for block in blocks if isinstance(blocks, list) else [blocks]:
            values = {key: _values(kind, key, value) for key, value in {**kind.space, **block}.items()}
            if config.search == "grid" and any(isinstance(value, Range) for value in values.values()):
                raise InputError(
                    f"The method {name!r} has a range of values, which needs `search: random` or `optuna`."
                )
            space = Space(kind, values, asked)
            space.grid()
            found += [space] if not names or name in names else []
    if config.search == "grid" and sum(len(space.grid()) for space in found) > MAX_STUDENTS:
        raise InputError(f"The grid is over the limit of {MAX_STUDENTS:,} students.")
    if config.search == "optuna":
        optional_import("optuna", "optuna")
    return found


def _values(kind: type[Method], key: str, value: Any) -> list[Any] | Range:
    if isinstance(value, Mapping):
        return Range.load(value)
    takes_list = get_origin(getattr(kind.model_fields.get(key), "annotation", None)) is tuple
    if takes_list or not isinstance(value, list | tuple):
        return [value]
    if not value:
        raise InputError(f"In the method {kind.name!r}: {key!r} has no values to try.")
    return list(value)


class Proposals:
    """Rounds of settings. Only Optuna needs more than one, since it learns from the scores."""

    def __init__(self, spaces: Sequence[Space], config: Config, seed: int) -> None:
        self.config, self.random = config, np.random.default_rng(seed)
        self.sampled = [space for space in spaces if config.search != "grid" and space.kind.trains and space.values]
        self.fixed = [method for space in spaces if space not in self.sampled for method in space.grid()]
        self.rounds = _OPTUNA_ROUNDS if config.search == "optuna" and self.sampled else 1
        self.pending: list[tuple[Any, str, Method]] = []
        self.searchers = []
        if self.rounds > 1:
            import optuna
            from ray.tune.search.optuna import OptunaSearch

            optuna.logging.set_verbosity(optuna.logging.WARNING)
            startup = max(2, config.samples // len(self.sampled) // _OPTUNA_ROUNDS)
            samplers = (optuna.samplers.TPESampler(seed=seed, n_startup_trials=startup) for _ in self.sampled)
            self.searchers = [
                OptunaSearch(space.domains(), "loss", "min", sampler=next(samplers)) for space in self.sampled
            ]

    def ask(self, round_: int) -> list[Method]:
        methods = list(self.fixed) if round_ == 0 else []
        for number in np.array_split(range(self.config.samples if self.sampled else 0), self.rounds)[round_]:
            space = self.sampled[(which := number % len(self.sampled))]
            if self.searchers:
                methods.append(space.at(self.searchers[which].suggest(str(number))))
                self.pending.append((self.searchers[which], str(number), methods[-1]))
            else:
                methods.append(
                    space.at({key: domain.sample(random_state=self.random) for key, domain in space.domains().items()})
                )
        return methods

    def tell(self, losses: Mapping[str, float]) -> None:
        """`losses` are by method name. A student that is absent failed."""
        for searcher, trial, method in self.pending:
            known = str(method) in losses
            searcher.on_trial_complete(trial, {"loss": losses[str(method)]} if known else None, error=not known)
        self.pending = []
