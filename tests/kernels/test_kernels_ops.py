"""The public ops: their checks, the choice of backend, and tracing."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from aot_kernels import bank_attention, local_attention, local_correlation, use_backend
from tests.kernels.cases import Bank, Correlation, Local

LOCAL, BANK = Local(9, 8, 2, 8, 12), Bank(5, 40, 2, 8, 12, lengths=(33,))
CASES = {"local": LOCAL, "correlation": Correlation(9, 8, 40), "bank": BANK}
each_op = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


class Caller(torch.nn.Module):
    def __init__(self, op):
        super().__init__()
        self.op = op

    def forward(self, *inputs):
        return self.op(*inputs) * 2


@each_op
def test_compile_traces_through(case):
    compiled = torch.compile(Caller(case.op), fullgraph=True, dynamic=True, backend="aot_eager")
    assert torch.equal(compiled(*case.inputs()), case.call("auto") * 2)


@each_op
def test_export_keeps_the_op_as_one_node(case):
    program = torch.export.export(Caller(case.op), case.inputs())
    calls = [str(node.target) for node in program.graph.nodes if node.op == "call_function"]
    assert calls == [f"aot_kernels.{case.op.__name__}.default", "aten.mul.Tensor"]
    assert torch.equal(program.module()(*case.inputs()), case.call("auto") * 2)


@pytest.mark.parametrize("backend", ["reference", "tiled"])
@each_op
def test_fake_describes_the_real_output(case, backend):
    op = getattr(torch.ops.aot_kernels, case.op.__name__).default
    arguments = (*case.inputs(), *case.options.values(), backend)
    assert torch.library.opcheck(op, arguments, test_utils="test_faketensor") == {
        "test_faketensor": "SUCCESS"
    }


def test_use_backend_changes_only_auto_in_its_own_block_and_thread():
    reference, tiled = LOCAL.call("reference"), LOCAL.call("tiled")
    assert not torch.equal(reference, tiled)  # their rounding tells them apart
    inputs = LOCAL.inputs()
    with use_backend("reference"), ThreadPoolExecutor() as pool:
        assert torch.equal(local_attention(*inputs), reference)
        assert torch.equal(local_attention(*inputs, backend="tiled"), tiled)
        assert torch.equal(pool.submit(local_attention, *inputs).result(), tiled)
    assert torch.equal(local_attention(*inputs), tiled)


@each_op
def test_autocast_changes_nothing(case):
    with torch.autocast("cpu", torch.bfloat16):
        under_autocast = case.call("auto")
    assert torch.equal(under_autocast, case.call("auto"))


@each_op
def test_a_backward_pass_is_refused(case):
    first, *others = case.inputs()
    output = case.op(first.requires_grad_(), *others)
    with pytest.raises(NotImplementedError, match="is for inference"):
        output.sum().backward()


def test_the_cpu_path_imports_neither_triton_nor_the_compiler():
    script = (
        "import sys, torch, aot_kernels; x = torch.ones(1, 2, 2, 4); aot_kernels.bank_attention(x, x, x);"
        "print({'triton', 'torch._dynamo'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("case", "position", "spoil", "message"),
    [
        (
            LOCAL,
            0,
            lambda t: t[0],
            r"query must have shape \[batch, height, width, heads, dim\], not \[9, 8, 2, 8\]",
        ),
        (LOCAL, 1, lambda t: t[:, 1:], r"key must have shape \[1, 9, 8, 2, 8\]"),
        (LOCAL, 2, torch.Tensor.double, "value must be .* not torch.float64"),
        (LOCAL, 3, lambda t: t.mT, r"relative_key must have shape \[2, 225, 8\]"),
        (LOCAL, 4, lambda t: t.flatten(), "relative_bias must have shape"),
        (LOCAL, 5, lambda t: t[..., 1:], "relative_value must have shape"),
        (BANK, 1, lambda t: t[:, :0], r"key must have shape \[1, capacity, 2, 8\], not \[1, 0, 2, 8\]"),
        (BANK, 2, lambda t: t[:, 1:], "value must have shape"),
        (BANK, 3, torch.Tensor.long, "lengths must be torch.int32"),
        (BANK, 3, lambda t: t * 0, "lengths must be from 1 to the capacity, 40"),
        (BANK, 3, lambda t: t + 8, "lengths must be from 1 to the capacity, 40"),
    ],
)
def test_a_bad_tensor_is_named(case, position, spoil, message):
    inputs = list(case.inputs())
    inputs[position] = spoil(inputs[position])
    with pytest.raises(ValueError, match=message):
        case.op(*inputs)


def test_a_bad_option_is_named(monkeypatch):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    maps, wide = torch.ones(1, 2, 2, 4), torch.ones(1, 2, 1, 257)
    with pytest.raises(ValueError, match="max_offset must be 0 or more"):
        local_correlation(maps, maps, max_offset=-1)
    with pytest.raises(ValueError, match="backend must be one of auto, reference, tiled, triton, not 'cuda'"):
        local_correlation(maps, maps, backend="cuda")
    with pytest.raises(ValueError, match="backend must be one of"), use_backend("fast"):
        pass
    with pytest.raises(ValueError, match="needs Triton and a CUDA card"):
        local_correlation(maps, maps, backend="triton")
    with pytest.raises(ValueError, match="takes keys up to 256 wide"):
        bank_attention(wide, wide, wide, backend="triton")
