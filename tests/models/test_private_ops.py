"""Torch's private ops may go in any release, and the plain twins then run."""

from types import SimpleNamespace

import pytest
import torch

from aot import bench
from aot.models.aot_family.winograd import WideConv
from aot.models.layers import Linear
from aot.models.sam2.int8 import Int8Linear
from aot_kernels import private
from tests.models.test_networks import logits


@pytest.fixture
def remove_ops(monkeypatch):
    def remove():
        monkeypatch.setattr(torch.ops, "mkldnn", SimpleNamespace())
        monkeypatch.setattr(torch.ops, "onednn", SimpleNamespace())
        monkeypatch.setattr(torch.ops.aten, "_scaled_dot_product_flash_attention_for_cpu", None)
        private.works.cache_clear()
        assert not any(map(private.works, private.TRIALS))

    yield remove
    private.works.cache_clear()


@pytest.mark.parametrize("name", ["aott", "deaott"])
def test_a_network_gives_the_same_without_them(name, remove_ops):
    wanted = logits(bench.seeded_model(name))
    remove_ops()
    torch.testing.assert_close(logits(bench.seeded_model(name)), wanted, rtol=0, atol=1e-4)


@torch.no_grad()
def test_an_int8_layer_is_near_the_exact_one_and_equals_its_twin(remove_ops):
    torch.manual_seed(0)
    layer, x = Linear(96, 40, activation="gelu"), torch.randn(2, 7, 96)
    rounded = Int8Linear(layer)(x)
    assert 0 < (rounded - layer(x)).norm() < 0.03 * layer(x).norm()
    assert Int8Linear(layer)(x / 0).isnan().all()
    remove_ops()
    torch.testing.assert_close(Int8Linear(layer)(x), rounded, rtol=0, atol=1e-5)


@pytest.mark.parametrize("size", [(33, 35), (61, 107), (1, 1100)])
@torch.no_grad()
def test_winograds_convolution_equals_the_plain_one(size):
    torch.manual_seed(0)
    conv, x = WideConv(16, 24), torch.randn(2, *size, 16)
    conv.weight.normal_(0, 1 / 12), conv.bias.normal_()
    wanted = conv(x)
    conv.fold(), conv.pack()
    torch.testing.assert_close(conv(x), wanted, rtol=0, atol=5e-5)
