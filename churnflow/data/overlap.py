"""Whether the hashes that two sets of rows have in common are more than chance gives.

In a table of a few discrete columns, most new rows equal some old row. How often is measured on the old rows
themselves, each held out in turn against the rest.
"""

from functools import cached_property

import numpy as np
import pandas as pd

from churnflow.data.fingerprints import COPIES_KEPT_TOGETHER, mix, number_copies

# Standard errors. A dozen views are tested, each in four ways.
_SIGNIFICANT = 3.5
_RAREST_COUNTS = range(4)
# Drift alone moves the counts by less.
_LEAST_FRACTION_BY_COUNTS = 0.1


class Overlap:
    """`old` and `new` hold a hash per row, and the labels are hashes too."""

    def __init__(self, old: np.ndarray, new: np.ndarray, old_labels: np.ndarray, new_labels: np.ndarray) -> None:
        codes, values = pd.factorize(np.concatenate([old, new]))
        self.old, self.new, self.size = codes[: len(old)], codes[len(old) :], len(values)
        self.old_labels, self.new_labels = old_labels, new_labels
        self.old_counts, self.new_counts = (np.bincount(part, minlength=self.size) for part in (self.old, self.new))
        # A much-repeated row, such as one of all zeros, turns up in any file and says nothing.
        self.is_rare = self.old_counts <= COPIES_KEPT_TOGETHER

    @cached_property
    def _equals(self) -> tuple[np.ndarray, np.ndarray]:
        """How many old rows each rare row equals: an old one, leaving itself out, and a new one."""
        old, new = (self.old_counts[part][self.is_rare[part]] for part in (self.old, self.new))
        return old - 1, new

    @cached_property
    def chance(self) -> float:
        """The fraction of truly new rows that would equal an old one."""
        held_out = self._equals[0]
        return float(np.mean(held_out > 0)) if 2 * len(held_out) > len(self.old) else 1.0

    @cached_property
    def old_fraction(self) -> float:
        """Roughly the fraction of the new rows that are old ones. 0 where chance explains the overlap."""
        return max(self._fraction_by_counts, self.fraction_by_returns)

    @property
    def _fraction_by_counts(self) -> float:
        """An old row that comes again also equals itself, so its count is one higher than it was when held out."""
        held_out, new = self._equals
        fractions = [0.0]
        for count in _RAREST_COUNTS if len(held_out) and len(new) else ():
            expected, found = np.mean(held_out > count), np.mean(new > count)
            spread = max(expected * (1 - expected), 1 / len(held_out)) * (1 / len(new) + (count + 2) / len(held_out))
            if found - expected > _SIGNIFICANT * spread**0.5:
                fractions.append(float((found - expected) / max(np.mean(held_out == count), found - expected)))
        # Many new rows can gather at a few old ones, but each old row comes back only once.
        fraction = max(fractions) and min(max(fractions), self.paired_fractions[1])
        return fraction if fraction >= _LEAST_FRACTION_BY_COUNTS else 0.0

    @cached_property
    def fraction_by_returns(self) -> float:
        """From how many of the old rows that occur just once have come again.

        Good and Turing's estimate says how often such a row is to be expected among new ones.
        """
        once, twice = (np.count_nonzero(self.old_counts == count) for count in (1, 2))
        if not once or not len(self.new):
            return 0.0
        ceiling = twice + _SIGNIFICANT * (twice + 1) ** 0.5
        expected = 1 - np.exp(-2 * ceiling / once * len(self.new) / len(self.old))
        found = np.mean(self.new_counts[self.old_counts == 1] > 0)
        if found - expected <= _SIGNIFICANT * (expected * (1 - expected) / once) ** 0.5:
            return 0.0
        return float(min(1, (found - expected) / (1 - expected) * len(self.old) / len(self.new)))

    @cached_property
    def _labelled(self) -> tuple[np.ndarray, np.ndarray]:
        return tuple(  # type: ignore[return-value]
            mix((codes.astype(np.uint64) << np.uint64(32)) + labels)
            for codes, labels in ((self.old, self.old_labels), (self.new, self.new_labels))
        )

    @cached_property
    def partners(self) -> np.ndarray:
        """For each new row, an old row of its own with the same hash and label, or -1."""
        old, new = (mix(hashes + number_copies(hashes).astype(np.uint64)) for hashes in self._labelled)
        return pd.Index(old).get_indexer(new)

    @property
    def paired_fractions(self) -> tuple[float, float]:
        """The fractions of the old and of the new rows that have a partner."""
        paired = (self.partners >= 0).sum()
        return paired / max(len(self.old), 1), paired / max(len(self.new), 1)

    @property
    def match_fraction(self) -> float:
        """The fraction of the new rows that equal some old one."""
        return float(np.mean(self._equals[1] > 0))

    def labels_disagree(self, real_fraction: float = 1) -> bool:
        """Rows with the same hash agree in their labels too seldom for this fraction of them to be the same rows.

        That is so of ids that start again at 0, and of the same customers a month later.
        """
        shared = self.new_counts[self.old] > 0
        if not shared.any():
            return False
        agree = pd.Series(self._labelled[0][shared]).isin(self._labelled[1]).mean()
        sides = self.old_labels[shared], self.new_labels[self.old_counts[self.new] > 0]
        old, new = (pd.Series(labels).value_counts(normalize=True) for labels in sides)
        by_chance = (old * new).sum()
        noise = (by_chance * (1 - by_chance) / shared.sum()) ** 0.5
        # Cohen's kappa is clearly under half of what that fraction would give.
        return bool(by_chance > 0 and agree + 2 * noise < by_chance + real_fraction * (1 - by_chance) / 2)
