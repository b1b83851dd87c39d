"""Splits, cohorts, metrics and statistics."""
