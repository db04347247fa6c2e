"""A method and a framework, as another package would add them."""

import numpy as np

from churnflow.methods import Lesson, Method
from churnflow.runtime.scorers import Dense
from churnflow.students import Student


class Confident(Method):
    """Learn the champion's answer where it is sure, and the label elsewhere."""

    name = "confident"
    space = {"above": (0.7, 0.9)}

    above: float = 0.8

    def lesson(self, rows):
        sure = rows.teacher.max(axis=1, keepdims=True) > self.above
        return Lesson(np.where(sure, rows.teacher, rows.one_hot))


class Centroids(Student):
    """Answer with the class whose mean row is nearest."""

    name = "centroids"
    cohort_limit = 100

    def train(self, cohort):
        scorers = []
        for pupil in cohort.pupils:
            mass = pupil.lesson.targets * np.reshape(pupil.lesson.weights, (-1, 1))
            means = mass.T @ cohort.x / mass.sum(axis=0)[:, None]
            scorers.append(Dense({"0.weight": means, "0.bias": -(means**2).sum(axis=1) / 2}))
        return scorers
