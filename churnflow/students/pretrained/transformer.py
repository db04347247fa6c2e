"""Fine-tuning a text or image classifier of the transformers library."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from churnflow.errors import InputError, optional_import
from churnflow.flavors import adapter_for
from churnflow.flavors.transformers import Transformers, as_scorer, from_base, head_of
from churnflow.runtime.encoders import RawEncoder
from churnflow.runtime.external import ExternalModel
from churnflow.runtime.nodes import Node, Single
from churnflow.runtime.pretrained import IMAGES, TEXT, Transformer, pipeline_options
from churnflow.runtime.scorers import Weights
from churnflow.runtime.values import Features, positions
from churnflow.students.base import Classes
from churnflow.students.pretrained.base import FineTuned, Network, fine_tuning_defaults
from churnflow.students.torch.recipes import text_column
from churnflow.students.weights import fit_each_other, for_classes


class TransformerStudent(FineTuned):
    """`base` is a name on the Hugging Face Hub, or a folder.

    With no such champion it reads images, or `column`, by default the column with the longest text.
    """

    name = "transformers"
    preprocesses = True
    weights_prefix = "model."

    column: str | None = None

    def _find(self, model: Node | None, features: Features, names: Sequence[str], classes: Classes) -> Network:
        optional_import("transformers", "transformers")
        # Of a guard's members, the last has learnt the most.
        members = reversed(model.members) if model else ()
        own = next(filter(None, (_network_of(member, len(features), classes) for member in members)), None)
        if self.base is None:
            if own is None:
                raise InputError("The student 'transformers' needs a champion of that library, or the setting `base`.")
            return own
        task = own.plain.task if own else IMAGES if features.ndim > 2 else TEXT
        base = from_base(self.base, task, len(classes), own.plain.options if own else {})
        if own and fit_each_other(own.plain.weights, base.weights) and _vocabulary(own.plain) == _vocabulary(base):
            # The champion's own tokenizer or processor stays, with whatever its owner has changed.
            return replace(own, plain=replace(own.plain, weights=base.weights))
        if own:
            encoder = own.encoder
        else:
            encoder = RawEncoder(() if task == IMAGES else (text_column(self, features, names, self.column),))
        defaults = fine_tuning_defaults(base.weights, len(features), augment=task == IMAGES)
        return Network(plain=base, start=None, encoder=encoder, defaults=defaults)

    def module(self, weights: Weights, device: str = "cpu") -> Any:
        from churnflow.students.pretrained.wrappers import TransformerLogits

        module = TransformerLogits(replace(self.plain, weights=weights).build())
        if self.plain.task == TEXT:
            module.skip_unread_tokens(self.collate(np.array([["a few words"], ["and some more words"]], dtype=object)))
        return module.to(device)

    def collate(self, rows: Any) -> Any:
        inputs = self.plain.preprocessor(rows, padding=True)
        return inputs["pixel_values"] if list(inputs) == ["pixel_values"] else inputs

    def lengths(self, rows: Any) -> np.ndarray | None:
        return self.plain.preprocessor.lengths(rows) if self.plain.task == TEXT else None


def _vocabulary(scorer: Transformer) -> dict[str, int] | None:
    return scorer.preprocessor.inner.get_vocab() if scorer.task == TEXT else None


def _network_of(member: Node, row_count: int, classes: Classes) -> Network | None:
    """With its head grown for these classes."""
    if isinstance(member, Single) and isinstance(own := member.scorer, Transformer):
        assert isinstance(member.encoder, RawEncoder)
        model, preprocessor, encoder = own.model, own.preprocessor, member.encoder
    elif isinstance(member, ExternalModel) and isinstance(adapter := adapter_for(member.native), Transformers):
        model, preprocessor = adapter.network(), adapter.preprocessor(pipeline_options(member.pyfunc))
        # Sorted, "text" comes before "text_pair".
        encoder = RawEncoder(() if member.reader.inputs.images else tuple(sorted(member.reader.inputs.columns)))
    else:
        return None
    scorer, rows = as_scorer(model, preprocessor, len(classes)), positions(classes, member.classes)
    head = {name: for_classes(scorer.weights[name], rows) for name in head_of(model)}
    return Network(
        plain=replace(scorer, weights=(start := scorer.weights | head)),
        start=start,
        encoder=encoder,
        defaults=fine_tuning_defaults(start, row_count, augment=scorer.task == IMAGES),
        new_classes=np.flatnonzero(rows < 0),
        head=tuple(head),
    )
