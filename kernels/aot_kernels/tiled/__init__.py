"""The ops as matrix products over tiles, in torch alone and in fp32. Tuned for CPUs; right on any device."""

from aot_kernels.reference import group_norm  # torch's own is as fast as the memory on a CPU
from aot_kernels.tiled.bank import bank_attention
from aot_kernels.tiled.local import local_attention, local_correlation

__all__ = ["bank_attention", "group_norm", "local_attention", "local_correlation"]
