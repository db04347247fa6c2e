"""As much of the GPU code as runs without one."""

from dataclasses import replace

import pytest
import torch

from churnflow.students.torch import step
from churnflow.students.torch.batches import Batches
from churnflow.students.torch.capture import agree, changes
from churnflow.students.torch.modules import Modules
from churnflow.students.torch.recipes import TorchFactory
from churnflow.students.torch.stacked import Stacked
from tests.students.cohorts import SPECS, cohort_of, run, training_set, with_champion


@pytest.mark.parametrize(
    ("name", "expected"), [("plain", True), ("with_dropout", True), ("with_a_coin", False), ("with_a_counter", False)]
)
def test_state_in_python_rules_out_a_graph(name, expected):
    student = TorchFactory(factory=f"tests.factories:{name}")
    cohort = cohort_of(SPECS[:1], training_set(student))
    assert Modules(student, cohort).can_be_captured(torch.tensor(cohort.x[:8])) == expected


def test_a_replay_must_change_what_the_step_changes():
    weights = torch.ones(100)
    expected = changes(lambda: weights.add_(torch.rand(100)), [weights])
    assert weights.eq(1).all()
    assert agree(expected, changes(lambda: weights.add_(1.01 * torch.rand(100)), [weights]))
    for frozen in (lambda: None, lambda: weights.add_(0.5)):
        assert not agree(expected, changes(frozen, [weights]))


@pytest.mark.parametrize("kind", ["table", "images", "text"])
def test_checking_a_step_and_replaying_it_leave_training_as_it_was(kind, monkeypatch):
    """The step itself stands in for its graph: fixed inputs, a check, and then the same call again and again."""
    given, checks, start = with_champion(kind), [], step.Step.__init__
    # A real graph draws anew from the GPU's generator, while this one would repeat the CPU's seed for dropout.
    monkeypatch.setattr(torch.nn.Dropout, "forward", lambda module, x: x)
    expected = run(SPECS[1:2], given)[0]

    def capture(work, tensors):
        checks.append(agree(changes(work, tensors), changes(work, tensors)))
        return work

    monkeypatch.setattr(step, "capture", capture)
    monkeypatch.setattr(
        step.Step, "__init__", lambda own, *given: (start(own, *given), setattr(own, "until_capture", 3))[0]
    )
    assert (run(SPECS[1:2], given)[0].probabilities == expected.probabilities).all()
    assert checks == [True]


@pytest.mark.parametrize("kind", ["table", "images", "text"])
def test_no_tensor_of_a_step_strays_to_the_cpu(kind, monkeypatch):
    """The meta device has shapes and no values, and refuses to mix with the CPU as a GPU does."""
    given = with_champion(kind)
    student = given.student.model_copy(update={"mixed_precision": False})
    cohort = replace(cohort_of(SPECS, given), device="meta")
    monkeypatch.setattr(step, "adam", lambda *arguments, **options: None)
    networks = Stacked((cohort.x.shape[1], *student.hidden, 2)) if kind == "table" else Modules(student, cohort)
    state, batches = step.State.begin(networks.initial(cohort.pupils)).to("meta"), Batches(student, cohort)
    batches.serve(live := [0, 1, 2, 3, 4])
    one_step = step.Step(student, networks, state, live, batches.per_epoch, batches.finish)
    one_step(next(batches.epoch(0)), 0, 0.01)
    assert one_step.gradient.is_meta
    assert (batches.champion is not None) == (kind == "images")
