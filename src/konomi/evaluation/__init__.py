"""Splits and folds, metrics of lists, intervals and the verdict."""
