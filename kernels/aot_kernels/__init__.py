"""The attention kernels of the AOT family, each as a plain reference, a tiled path and a Triton kernel."""

from aot_kernels.backends import Backend, use_backend
from aot_kernels.ops import bank_attention, local_attention, local_correlation

__all__ = ["Backend", "bank_attention", "local_attention", "local_correlation", "use_backend"]
