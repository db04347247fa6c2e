"""What gets trained: one folder a framework."""

from churnflow.students.base import Cohort, Pupil, Student

__all__ = ["Cohort", "Pupil", "Student"]
