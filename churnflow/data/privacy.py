"""Under --no-rows: keeping values that point to a few people out of models and tables."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from churnflow.runtime.encoders import CategoryColumn, Encoder, TableEncoder, TextEncoder, words
from churnflow.runtime.values import Features, as_keys, find_column, folded, key_of, select

LEAST_ROWS = 20


@dataclass(frozen=True)
class Privacy:
    """A value is rare when fewer than `LEAST_ROWS` rows have it, or only those of one `group`."""

    group: str | None = None

    def _rare_rows(self, column: pd.Series, table: pd.DataFrame) -> np.ndarray:
        codes, keys = as_keys(column)
        values = pd.Series(np.array(list(map(folded, keys)), dtype=object)[codes])
        rare = values.groupby(values).transform("size") < LEAST_ROWS
        if self.group and (label := find_column(table, self.group)) is not None:
            rare |= table[label].reset_index(drop=True).groupby(values).transform("nunique") < 2
        return (rare & (values != "")).to_numpy()

    def encoder(self, encoder: Encoder, features: Features) -> Encoder:
        """The encoder without its rare categories and words."""
        if isinstance(encoder, TextEncoder):
            (texts,) = select(features, [encoder.column])
            counts = Counter(word for text in texts for word in set(words(text)))
            # A stand-in that no text holds keeps the other words' numbers, which a warm start needs.
            kept = (word if counts[word] >= LEAST_ROWS else f" {at}" for at, word in enumerate(encoder.vocabulary))
            return replace(encoder, vocabulary=tuple(kept))
        if not isinstance(encoder, TableEncoder):
            return encoder
        given, columns = dict(zip(encoder.inputs, select(features, encoder.inputs), strict=True)), []
        for column in encoder.columns:
            if isinstance(column, CategoryColumn):
                cells = given[column.name]
                common = set(map(folded, as_keys(cells[~self._rare_rows(cells, pd.DataFrame(features))])[1]))
                column = replace(column, categories=tuple(key for key in column.categories if folded(key) in common))
            columns.append(column)
        return replace(encoder, columns=tuple(columns))

    def slice(self, table: pd.DataFrame, name: str, named: Collection[str]) -> pd.Series:
        """A column with a number in place of each rare value, but for those that the user has `named`.

        The slices stay apart, so that a policy's rules find what they would have found.
        """
        column = table[name]
        codes, keys = as_keys(column)
        hidden = self._rare_rows(column, table) & ~np.isin(keys, [key_of(value) for value in named])[codes]
        numbers = pd.Series(pd.factorize(codes[hidden])[0] + 1, column.index[hidden])
        return column.astype(object).mask(hidden, numbers.map("(rare {})".format))
