"""The cohorts that a GPU trains as one network, here on the CPU."""

import os

import pytest
import torch

from churnflow.students.torch.joint_lstm import JointLstm
from churnflow.students.torch.joint_resnet import JointResNet
from churnflow.students.torch.modules import Modules
from tests.students.cohorts import image_rows, one_step, text_rows


@pytest.mark.parametrize("live", [[0, 1, 2], [2, 0], [1]], ids=str)
@pytest.mark.parametrize(("kind", "rows"), [(JointResNet, image_rows), (JointLstm, text_rows)])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_joint_step_is_each_students_own_even_beside_one_that_has_diverged(kind, rows, live):
    if kind is JointLstm:
        pytest.importorskip("triton")
        if "TRITON_INTERPRET" not in os.environ:
            pytest.skip("tests/gpu runs the kernels on the GPU")
    apart, together = (one_step(one, *rows(), live) for one in (Modules, kind))
    assert apart[0].abs().max() > 0.1
    torch.testing.assert_close(together, apart, atol=2e-3 if kind is JointResNet else 1e-5, rtol=1e-3)
