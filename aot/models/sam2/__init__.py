"""SAM 2.1 (Ravi et al., arXiv:2408.00714), behind the tracker's model interface."""

from aot.models.sam2.model import Sam2

__all__ = ["Sam2"]
