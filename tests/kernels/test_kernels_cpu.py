"""The references against independent formulations, and the tiled paths against the references."""

import itertools
import math

import pytest
import torch
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode

from aot_kernels import tiled
from benchmarks.attention import dense_local_attention
from tests.kernels.cases import AWKWARD, FP32, Bank, Correlation, Local

# Several tiles and blocks each way, with ragged ends.
LARGE = {
    "local": Local(25, 29, 5, 8, 12, batch=2),
    "local far": Local(11, 13, 1, 8, 8, max_offset=9),
    "correlation": Correlation(25, 29, 5, batch=2),
    "bank fused": Bank(37, 9000, 2, 32, 32, lengths=(8999, 4097), batch=2),
    "bank fused sharp": Bank(37, 9000, 2, 8, 8, spread=30, views=True),
    "bank products": Bank(2051, 2100, 2, 8, 12, lengths=(2099,)),
}


@pytest.mark.parametrize(
    "case",
    [
        Local(17, 19, 2, 8, 8, batch=2),
        Local(5, 9, 1, 16, 40, relative_value=False),
        Local(1, 1, 1, 4, 4),
        Local(6, 7, 2, 4, 4, max_offset=2),
    ],
)
def test_local_reference_is_the_traced_graphs_arithmetic(case):
    torch.testing.assert_close(case.call("reference"), dense_local_attention(*case.inputs(), **case.options))


def test_correlation_reference_is_a_dot_product_for_each_offset():
    case = Correlation(3, 4, 5, max_offset=2, bank_dtype=FP32)
    first, second = case.inputs()
    expected = torch.zeros(1, 5, 5, 3, 4)
    for y, x, other_y, other_x in itertools.product(range(3), range(4), repeat=2):
        if abs(other_x - x) <= 2:
            expected[0, other_y - y + 2, other_x - x + 2, y, x] = first[0, y, x] @ second[0, other_y, other_x]
    torch.testing.assert_close(case.call("reference"), expected)


def test_bank_reference_is_attention_over_the_live_tokens():
    case = Bank(5, 20, 2, 8, 12, lengths=(20, 7), batch=2)
    query, key, value, lengths = case.inputs()
    for item, actual in enumerate(case.call("reference")):
        live = query[item], key[item, : lengths[item]], value[item, : lengths[item]]
        expected = functional.scaled_dot_product_attention(*(part.float().transpose(0, 1) for part in live))
        torch.testing.assert_close(actual, expected.transpose(0, 1))


@pytest.mark.parametrize("name", AWKWARD | LARGE)
def test_tiled_matches_the_reference(name):
    case = (AWKWARD | LARGE)[name]
    assert case.error("tiled") <= case.tolerance


@pytest.mark.parametrize("name", ["local", "bank fused", "bank products"])
def test_tiled_repeats_itself_bit_for_bit_and_leaves_its_inputs_alone(name):
    case = LARGE[name]
    inputs = [part.float() if part.is_floating_point() else part for part in case.inputs()]
    copies = [part.clone() for part in inputs]
    assert torch.equal(case.op(*inputs), case.op(*inputs))
    torch.testing.assert_close(inputs, copies, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("name", ["local", "correlation", "bank fused", "bank products"])
def test_tiled_takes_channels_that_are_not_adjacent(name):
    case = LARGE[name]
    inputs = case.inputs()
    permuted = [part.mT.contiguous().mT if part.ndim > 1 else part for part in inputs]
    torch.testing.assert_close(case.op(*permuted), case.op(*inputs))


class LargestFloatTensor(TorchDispatchMode):
    elements = 0

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        result = op(*args, **kwargs or {})
        if isinstance(result, torch.Tensor) and result.dtype == FP32:
            self.elements = max(self.elements, math.prod(result.shape))
        return result


@pytest.mark.parametrize("value_dim", [8, 12])
def test_scratch_does_not_grow_with_the_bank(value_dim):
    def largest(capacity):
        inputs = Bank(16, capacity, 2, 8, value_dim).inputs()
        with LargestFloatTensor() as seen:
            tiled.bank_attention(*inputs)
        return seen.elements

    assert 0 < largest(32768) == largest(8192)
