from copy import deepcopy

import pytest
import timm
import torch

from sgg.deploy.fast_layers import WideDepthwiseConv, use_fast_layers


@pytest.mark.parametrize(
    ("name", "replaced"), [("convnext_atto", 12), ("efficientnet_lite0", 0), ("resnet18", 0)]
)
@pytest.mark.parametrize("size", [(32, 32), (64, 104)])
def test_outputs_and_gradients_are_torchs(name, replaced, size):
    torch.manual_seed(0)
    options = {"ls_init_value": 1.0} if replaced else {}
    plain = timm.create_model(name, num_classes=3, **options).eval()
    # The same layout for both, or rounding moves some activations across a ReLU's kink.
    fast = deepcopy(plain.to(memory_format=torch.channels_last))
    use_fast_layers(fast)
    assert sum(isinstance(layer, WideDepthwiseConv) for layer in fast.modules()) == replaced
    images = torch.randn(3, 3, *size)
    expected, actual = plain(images), fast(images)
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-3)
    (expected.square().sum() + actual.square().sum()).backward()
    for theirs, ours in zip(plain.parameters(), fast.parameters(), strict=True):
        assert (ours.grad - theirs.grad).norm() <= 1e-3 * theirs.grad.norm() + 1e-6
