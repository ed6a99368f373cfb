"""Declared parameters, and the files and code with which users configure DefenseLab."""
