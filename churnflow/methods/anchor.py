"""Anchoring (Fard et al. 2016): follow the champion where it is right, and go gently where it is not."""

import numpy as np

from churnflow.methods.base import Fraction, Lesson, Method
from churnflow.methods.rows import Rows


class Anchor(Method):
    """`smoothed` also spreads `alpha` evenly over the classes where the champion is wrong."""

    name = "anchor"
    space = {"alpha": (0.4, 0.8), "epsilon": (0.6, 1.0), "smoothed": (False,)}

    alpha: Fraction = 0.5
    epsilon: Fraction = 1.0
    smoothed: bool = False

    def lesson(self, rows: Rows) -> Lesson:
        right, labels = rows.champion_right, rows.one_hot
        where_right = self.alpha * rows.teacher + (1 - self.alpha) * labels
        where_wrong = (1 - self.alpha) * labels + self.alpha / labels.shape[1] if self.smoothed else labels
        targets = np.where(right[:, None], where_right, where_wrong)
        return Lesson(targets, weights=np.where(right, 1, self.epsilon), teacher_weights=self.alpha * right)
