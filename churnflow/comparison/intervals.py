"""Intervals from counts and from moments. `level` is two-sided throughout."""

import numpy as np
from scipy import special

Bounds = tuple[float, float]


def _z(level: float) -> float:
    return float(special.ndtri(0.5 + level / 2))


def proportion(events: int, rows: int, level: float, handful: int = 10) -> Bounds:
    """Wilson's interval, but Clopper-Pearson's for a handful of events, where Wilson covers as little as 84%."""
    if min(events, rows - events) <= handful:
        tail = (1 - level) / 2
        lower = special.betaincinv(events, rows - events + 1, tail) if events else 0.0
        upper = special.betaincinv(events + 1, rows - events, 1 - tail) if events < rows else 1.0
        return float(lower), float(upper)
    z = _z(level)
    half = z * np.sqrt(events * (rows - events) / rows + z * z / 4)
    return (events + z * z / 2 - half) / (rows + z * z), (events + z * z / 2 + half) / (rows + z * z)


def paired_difference(wins: int, losses: int, rows: int, level: float) -> Bounds:
    """Tango's score interval for (wins - losses) / rows."""
    z = _z(level)

    def lower(up: int, down: int) -> float:
        outside, inside = -1.0, (up - down) / rows
        for _ in range(52):
            change = (outside + inside) / 2
            b = (2 * rows - up + down) * change - up - down
            likeliest = (max(b * b + 8 * rows * down * change * (1 - change), 0) ** 0.5 - b) / (4 * rows)
            spread = max(rows * (2 * likeliest + change * (1 - change)), 0) ** 0.5
            outside, inside = (change, inside) if up - down - rows * change > z * spread else (outside, change)
        return inside

    return lower(wins, losses), -lower(losses, wins)


def mcnemar(wins: int, losses: int) -> tuple[float, float]:
    """The exact two-sided p-value and the mid-p value."""
    flips, fewer = wins + losses, min(wins, losses)
    if not flips:
        return 1.0, 1.0
    tail = float(special.bdtr(fewer, flips, 0.5))
    below = float(special.bdtr(fewer - 1, flips, 0.5)) if fewer else 0.0
    if wins == losses:
        return 1.0, 1 - (tail - below) / 2
    return min(1.0, 2 * tail), tail + below


def weighted_rate(rate: float, variance: float, unseen_event: float, unseen_other: float, level: float) -> Bounds:
    """Clopper-Pearson carried over to weights: each bound assumes one more row, of the adverse kind.

    `unseen_event` and `unseen_other` are that row's share of the total weight. With equal weights
    this is Clopper-Pearson exactly.
    """

    def upper(mean: float, added: float) -> float:
        moved = (mean + added) / (1 + added)
        spread = (variance + (added * (1 - mean)) ** 2) / (1 + added) ** 2
        if spread < 1e-24 or not 0 < moved < 1:
            return moved
        size = moved * (1 - moved) / spread
        return max(mean, float(special.betaincinv(moved * size, (1 - moved) * size, 0.5 + level / 2)))

    return 1 - upper(1 - rate, unseen_other), upper(rate, unseen_event)


def difference(a: float, a_bounds: Bounds, b: float, b_bounds: Bounds, correlation: float) -> Bounds:
    """For a - b, recovering each side's variance from the two rates' own intervals (MOVER)."""

    def reach(first: float, second: float) -> float:
        return max(first**2 + second**2 - 2 * correlation * first * second, 0) ** 0.5

    return a - b - reach(a - a_bounds[0], b_bounds[1] - b), a - b + reach(a_bounds[1] - a, b - b_bounds[0])


def ratio(a: float, a_bounds: Bounds, b: float, b_bounds: Bounds, correlation: float) -> Bounds:
    """For a / b: the ratios r at which the interval of a - r * b reaches zero."""

    def lower(top: float, low: float, bottom: float, high: float) -> float:
        middle = top * bottom - correlation * (top - low) * (high - bottom)
        first, last = high * (2 * bottom - high), low * (2 * top - low)
        divisor = middle + max(middle**2 - first * last, 0) ** 0.5
        return last / divisor if last > 0 and divisor > 0 else np.inf if last > 0 else 0.0

    inverse = lower(b, b_bounds[0], a, a_bounds[1])
    return lower(a, a_bounds[0], b, b_bounds[1]), 1 / inverse if inverse else np.inf
