"""Classifiers that take [0, 1] pixels."""
