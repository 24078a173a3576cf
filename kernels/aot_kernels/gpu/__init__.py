"""The ops as Triton kernels. Importing this package imports Triton.

No launch reads a tensor on the host or tunes itself, so all can be captured in a CUDA graph.
"""

from aot_kernels.gpu.bank import bank_attention
from aot_kernels.gpu.local import local_attention, local_correlation

__all__ = ["bank_attention", "local_attention", "local_correlation"]
