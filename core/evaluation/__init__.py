"""Metrics, and the loop that measures attacks against defenses."""
