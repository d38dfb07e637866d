"""The report of an IFRT program, and its passes."""

from .evidence import ifrt_evidence
from .steps import ifrt_steps

__all__ = ["ifrt_evidence", "ifrt_steps"]
