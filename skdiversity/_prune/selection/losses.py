"""Moved to problem.py."""

from .problem import StagedLoss

__all__ = ["StagedLoss"]
