"""These have moved."""

from .predict import in_one_layout, without_speed_settings

__all__ = ["in_one_layout", "without_speed_settings"]
