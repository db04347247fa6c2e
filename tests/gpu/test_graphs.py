"""Training on a GPU. Without one these are skipped."""

import contextvars

import mlflow
import numpy as np
import pytest
import torch

from churnflow.data.dataset import load as load_rows
from churnflow.models.hints import ModelHints
from churnflow.models.loading import load
from churnflow.models.model import open_model
from churnflow.runtime.scorers import DEVICE
from churnflow.search.devices import gpu_problem
from churnflow.students.torch.capture import capture
from churnflow.students.torch.recipes import Mlp, TorchFactory
from tests.helpers import numbers
from tests.students.cohorts import SPECS, run, training_set, with_champion

pytestmark = pytest.mark.skipif(gpu_problem() is not None, reason="there is no GPU")


@pytest.fixture
def replays(monkeypatch):
    """Grows with each replay of a graph. The check of a capture is one, so training by graph makes many."""
    calls, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: (calls.append(1), replay(graph))[1])
    return calls


@pytest.mark.parametrize("captured", [True, False])
@pytest.mark.parametrize(
    "student",
    [Mlp(hidden=(32,), epochs=5), TorchFactory(factory="tests.factories:plain", epochs=5)],
    ids=["stacked", "module"],
)
def test_a_gpu_with_and_without_graphs_agrees_with_the_cpu(student, captured, replays):
    on_gpu = run(SPECS, training_set(student.model_copy(update={"capture": captured})), device="cuda")
    assert len(replays) > 15 if captured else not replays
    for expected, found in zip(run(SPECS, training_set(student)), on_gpu, strict=True):
        np.testing.assert_allclose(found.probabilities, expected.probabilities, atol=0.02)


@pytest.mark.parametrize("kind", ["table", "images", "text"])
def test_students_learn_by_graph_and_serve_on_the_cpu(kind, replays):
    given, in_a_trial = with_champion(kind), contextvars.copy_context()
    in_a_trial.run(DEVICE.set, "cuda")
    for outcome in in_a_trial.run(run, SPECS[:2], given, device="cuda"):
        assert outcome.failure is None
        assert np.mean(outcome.probabilities.argmax(axis=1) == given.validation.labels) > 0.9
        np.testing.assert_allclose(outcome.scorer.probabilities(given.validation.x), outcome.probabilities, atol=0.02)
    assert len(replays) > 15


@pytest.mark.parametrize(
    ("name", "captured"),
    [("with_a_coin", False), ("with_a_counter", False), ("with_a_value_read_back", False), ("with_dropout", True)],
)
def test_only_what_a_graph_can_repeat_is_captured(name, captured, replays):
    given = training_set(TorchFactory(factory=f"tests.factories:{name}", epochs=20, learning_rate=0.02))
    for outcome in run(SPECS[:2], given, device="cuda"):
        assert np.mean(outcome.probabilities.argmax(axis=1) == given.validation.labels) > 0.7
    assert len(replays) > 15 if captured else not replays


@pytest.mark.parametrize("error", [RuntimeError, torch.OutOfMemoryError])
def test_a_capture_that_breaks_on_a_side_stream_leaves_the_gpu_usable(error):
    total, side, stream = torch.zeros(4, device="cuda"), torch.cuda.Stream(), torch.cuda.current_stream()

    def step():
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            total.add_(1)
            if torch.cuda.is_current_stream_capturing():
                raise error("on purpose")
        torch.cuda.current_stream().wait_stream(side)

    if error is RuntimeError:
        assert capture(step, [total]) is None
    else:
        with pytest.raises(error, match="on purpose"):
            capture(step, [total])
    assert torch.cuda.current_stream() == stream
    assert (total + torch.rand(4, device="cuda")).max().item() < 1


class Moving(torch.nn.Linear):
    """MLflow exports with an example on the CPU, so the module must move its input."""

    def forward(self, x):
        return super().forward(x.to(self.weight.device))


@pytest.mark.parametrize("saved_as", ["pickle", "pt2"])
def test_a_champion_that_was_saved_on_a_gpu_is_read(saved_as, tmp_path):
    table, network = numbers(50), Moving(3, 2).cuda().eval()
    x = table[["p", "q", "r"]].to_numpy("float32")
    described = {"input_example": x[:4], "signature": mlflow.models.infer_signature(x), "pip_requirements": []}
    mlflow.pytorch.save_model(network, tmp_path / "m", serialization_format=saved_as, **described)
    rows = load_rows(table, "y")
    found = open_model(load(tmp_path / "m", "champion"), rows, ModelHints()).score(rows)
    np.testing.assert_allclose(found.soft, network(torch.tensor(x)).softmax(dim=1).detach().cpu(), atol=1e-4)
