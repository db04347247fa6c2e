"""Keeping serving cost bounded when a guard's champion is itself a guard."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from churnflow.methods.base import Workshop
from churnflow.runtime.answers import log
from churnflow.runtime.nodes import Guarded, Mixture, Node, Pool


def fold(workshop: Workshop, room: int) -> Node:
    """The champion with at most `room` models, dropping at each step whichever changes the fewest answers."""
    if ("folded", room) not in workshop.cache:
        node, served = workshop.champion, workshop.answers(workshop.champion)

        def damage(smaller: Node) -> float:
            answers = smaller.answer(workshop.features, dict(workshop.memo)).over(workshop.classes)
            # The probabilities break ties, and show the harm on rows like these that are not here.
            drift = np.mean(np.sum(served.soft * (log(served.soft) - log(answers.soft)), axis=1))
            return (np.mean(answers.labels != served.labels) + drift / 10) / (len(node.members) - len(smaller.members))

        while len(node.members) > room:
            node = min(
                (smaller for smaller in _smaller(node) if len(smaller.members) < len(node.members)),
                key=damage,
            )
            workshop.answers(node)
        workshop.cache["folded", room] = node
    return workshop.cache["folded", room]


def _smaller(node: Node) -> Iterator[Node]:
    """The model without each of its members, and without each of its guards."""
    for member in node.members:
        if (rest := _replacing(node, {member: None})) is not None:
            yield rest
    guard = node
    while isinstance(guard, Guarded):
        if (rest := _replacing(node, {guard: guard.champion})) is not None:
            yield rest
        guard = guard.champion


def _replacing(node: Node, done: dict[Node, Node | None]) -> Node | None:
    """Parts that the change does not reach stay the same objects, whose answers are already known."""
    if node in done:
        return done[node]
    result: Node | None = node
    if isinstance(node, Guarded):
        champion, expert = _replacing(node.champion, done), _replacing(node.expert, done)
        if champion is None or expert is None:
            result = champion or expert
        elif (champion, expert) != (node.champion, node.expert):
            result = replace(node, champion=champion, expert=expert)
    elif isinstance(node, Mixture):
        swaps = [
            [(_replacing(model, done), share) for model, share in zip(pool.models, pool.shares, strict=True)]
            for pool in node.pools
        ]
        if [model for pool in swaps for model, _ in pool] != [model for pool in node.pools for model in pool.models]:
            result = _mixture_of(node, swaps)
    done[node] = result
    return result


def _mixture_of(node: Mixture, swaps: list[list[tuple[Node | None, float]]]) -> Mixture | None:
    """The pools that are left share out the power of those that are gone."""
    kept = [
        ({model: share for model, share in pairs if model and share}, pool)
        for pairs, pool in zip(swaps, node.pools, strict=True)
    ]
    kept = [(models, pool) for models, pool in kept if models]
    if not kept:
        return None
    scale = sum(pool.power for pool in node.pools) / sum(pool.power for _, pool in kept)
    return replace(
        node,
        pools=tuple(Pool(tuple(models), tuple(models.values()), pool.power * scale) for models, pool in kept),
    )
