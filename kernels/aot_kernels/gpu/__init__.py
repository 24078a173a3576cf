"""The ops as Triton kernels. Importing this package imports Triton.

No launch reads a tensor on the host or tunes itself, so all can be captured in a CUDA graph.
"""

from aot_kernels.gpu.bank import bank_attention
from aot_kernels.gpu.local import local_attention, local_correlation
from aot_kernels.gpu.norm import group_norm

__all__ = ["bank_attention", "group_norm", "local_attention", "local_correlation"]
