import pytest
import torch

from sgg.modeling.heads.penet import prototype_losses


def test_the_prototype_losses_on_a_worked_example():
    prototypes = torch.tensor([[1.0, 0], [0, 1], [-3, 0]])
    pairs, answers = torch.tensor([[[1.0, 0], [-3, 0]]]), torch.eye(3)[None, [0, 1]]
    losses = prototype_losses(pairs, prototypes, answers)
    # The second pair is 10 from its own prototype, and 16 and 0 from the others.
    assert losses["loss_distance"].tolist() == [[0, 10 - 8 + 1]]
    # Two prototypes are 2 apart, against a margin of 7; the first and last have a cosine of -1.
    expected = (2 * 2**0.5 + 1) / 9 + (5 + 5 + 0) / 3
    assert losses["loss_prototypes"][0].tolist() == pytest.approx([expected] * 2)
