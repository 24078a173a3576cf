"""The ops on a real card. Needs only torch, Triton and pytest: pass `--noconftest` where there is no more."""

import pytest
import torch

import aot_kernels
from tests.kernels.cases import AWKWARD, BF16, FP16, FP32, MODELS, Bank, model_case

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("backend", ["auto", "triton", "tiled"])
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_sizes_match_the_reference(name, backend):
    case = AWKWARD[name]
    # Three TF32 products keep about 21 bits of a score, so their error grows with its size.
    assert case.error(backend, "cuda") <= case.tolerance * max(1, case.spread / 10)


@pytest.mark.parametrize("backend", ["auto", "triton"])
@pytest.mark.parametrize("dtype", [FP16, BF16, FP32], ids=str)
@pytest.mark.parametrize("name", MODELS)
def test_model_shapes_match_the_reference(name, dtype, backend):
    case = model_case(name, dtype)
    assert case.error(backend, "cuda") <= case.tolerance


@pytest.mark.parametrize("name", MODELS)
def test_a_cuda_graph_follows_its_inputs_bit_for_bit(name):
    case = model_case(name, FP16)
    inputs = case.inputs("cuda")
    before = case.op(*inputs)  # compiles the kernel, which capture does not allow
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = case.op(*inputs)

    if isinstance(case, Bank) and case.lengths:
        inputs[-1].fill_(77)
    else:
        inputs[0].neg_()
    graph.replay()
    assert torch.equal(captured, case.op(*inputs))
    assert not torch.equal(captured, before)


def test_a_bank_may_reach_past_32_bit_offsets():
    case = Bank(5, 3, 1, 32, 32, dtype=FP16)
    query, key, value, _ = case.inputs("cuda")
    far_apart = value.new_empty(2**31 + 32).as_strided(value.shape, (0, 2**30, 32, 1)).copy_(value)
    expected = aot_kernels.bank_attention(query, key, value, backend="triton")
    assert torch.equal(aot_kernels.bank_attention(query, key, far_apart, backend="triton"), expected)
