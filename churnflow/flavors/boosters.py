"""What LightGBM's and XGBoost's adapters have in common: trees that can be added to."""

from pathlib import Path
from typing import Any

from churnflow.flavors.base import package_of
from churnflow.flavors.estimators import EstimatorAdapter, FitJob
from churnflow.flavors.finding import adapter_for
from churnflow.flavors.interface import Interface

# A booster stops growing at this many times the rounds of its recipe.
_MOST_GROWTH = 3
_DEFAULT_ROUNDS = 100


class BoosterAdapter(EstimatorAdapter):
    """For a bare booster, or for its scikit-learn wrapper."""

    text_type = "category"

    @property
    def is_bare(self) -> bool:
        return not hasattr(self.model, "get_params")

    @property
    def booster(self) -> Any:
        raise NotImplementedError

    def rounds(self) -> int:
        """Those that it predicts with."""
        raise NotImplementedError

    def predicts_likeliest(self) -> bool:
        """A subclass may have a threshold."""
        return package_of(type(self.model)) in self.packages

    def warm_start(self) -> Any:
        return self.model

    def can_grow(self, start: Any) -> bool:
        champion = adapter_for(start)
        most_rounds = (_MOST_GROWTH - 1) * (self.model.n_estimators or _DEFAULT_ROUNDS)
        return isinstance(champion, type(self)) and champion.rounds() <= most_rounds

    def fit(self, job: FitJob) -> Any:
        if job.start is not None:
            self.model.set_params(n_estimators=max(1, (self.model.n_estimators or _DEFAULT_ROUNDS) // 2))
        return super().fit(job)

    def save_object(self, folder: Path) -> None:
        return self.save_native(self.model, Interface(), folder) if self.is_bare else super().save_object(folder)

    def libraries(self) -> tuple[str, ...]:
        return self.packages if self.is_bare else super().libraries()
