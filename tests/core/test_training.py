from dataclasses import dataclass

import numpy as np
import pytest

from srr_core import Prior, TrainingStep, train


@pytest.mark.parametrize(("gain", "words"), [(0.25, "beats its start by 0.25"), (-0.1, "not beat")])
def test_the_last_report_says_the_steps_and_whether_the_model_improved(tmp_path, gain, words):
    @dataclass(frozen=True)
    class Learner(Prior):
        name = "learner"

        def terms(self, context):
            return []

        def train(self, lesson):
            return iter(
                [TrainingStep(0.5, steps=1200), TrainingStep(0.9, gain=gain), TrainingStep(1)]
            )

    *_, last = train(Learner(), np.eye(40), tmp_path / "model.npz")
    assert last.done == 1 and "1,200 steps" in last.verdict and words in last.verdict
