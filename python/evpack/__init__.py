"""Writes, reads and verifies evidence packs of AI-agent evaluations."""

from evpack._process import Error
from evpack._read import Record, read
from evpack._verify import Finding, PackReport, Report, verify
from evpack._watch import Run, Stopped, watch
from evpack._writer import Checkpoint, Writer

__all__ = [
    "Checkpoint",
    "Error",
    "Finding",
    "PackReport",
    "Record",
    "Report",
    "Run",
    "Stopped",
    "Writer",
    "read",
    "verify",
    "watch",
]
