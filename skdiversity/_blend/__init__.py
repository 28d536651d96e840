"""Blends that are fitted to a metric, with an honest estimate of their score."""
