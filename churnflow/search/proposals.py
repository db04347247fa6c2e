"""Which settings to try in each round. Only Optuna needs more than one, since it learns from the scores."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from churnflow.methods import Method
from churnflow.search.config import Config
from churnflow.search.space import Range, Space

_OPTUNA_ROUNDS = 3


class Proposal(NamedTuple):
    """`point` has, for each hyperparameter, a number in its range or a position in its list."""

    method: Method
    space: Space
    point: dict[str, Any]


def _sampled(spaces: Sequence[Space], config: Config) -> list[Space]:
    return [space for space in spaces if config.search != "grid" and space.kind.trains and space.has_choices]


def rounds(spaces: Sequence[Space], config: Config) -> int:
    return _OPTUNA_ROUNDS if config.search == "optuna" and _sampled(spaces, config) else 1


def _turns(spaces: Sequence[Space], config: Config, round_: int) -> list[Space]:
    """The space of each of a round's samples."""
    sampled = _sampled(spaces, config)
    numbers = np.array_split(np.arange(config.samples if sampled else 0), rounds(spaces, config))[round_]
    return [sampled[number % len(sampled)] for number in numbers]


def _proposal(space: Space, point: dict[str, Any]) -> Proposal:
    values = {name: point[name] if isinstance(own, Range) else own[point[name]] for name, own in space.values.items()}
    return Proposal(space.at(values), space, point)


def first_round(spaces: Sequence[Space], config: Config, seed: int) -> list[Proposal]:
    """The whole grid of each space that is not sampled, and random points of those that are."""
    random, sampled = np.random.default_rng(seed), _sampled(spaces, config)

    def draw(values: list[Any] | Range) -> float | int:
        if not isinstance(values, Range):
            return int(random.integers(len(values)))
        if values.log:
            return float(np.exp(random.uniform(np.log(values.min), np.log(values.max))))
        return random.uniform(values.min, values.max)

    fixed = [Proposal(method, space, {}) for space in spaces if space not in sampled for method in space.grid()]
    drawn = [
        _proposal(space, {name: draw(values) for name, values in space.values.items()})
        for space in _turns(spaces, config, 0)
    ]
    return fixed + drawn


def next_round(
    spaces: Sequence[Space],
    config: Config,
    seed: int,
    round_: int,
    tried: Sequence[Proposal],
    losses: Mapping[str, float],
) -> list[Proposal]:
    """Optuna's suggestions. `losses` are by student's name, and lack the students that failed."""
    import optuna

    def distribution(values: list[Any] | Range) -> Any:
        if isinstance(values, Range):
            return optuna.distributions.FloatDistribution(values.min, values.max, log=values.log)
        return optuna.distributions.CategoricalDistribution(range(len(values)))

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    proposals, turns = [], _turns(spaces, config, round_)
    for space in _sampled(spaces, config):
        study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed + round_, n_startup_trials=2))
        distributions = {name: distribution(values) for name, values in space.values.items()}
        for method, _, point in (own for own in tried if own.space is space and str(own.method) in losses):
            study.add_trial(
                optuna.trial.create_trial(params=point, distributions=distributions, value=losses[str(method)])
            )
        proposals += [_proposal(space, study.ask(distributions).params) for turn in turns if turn is space]
    return proposals
