"""Choosing models and their settings on validation rows."""
