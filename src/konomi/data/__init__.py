"""Logs in memory: interactions, ids, attributes, and a generator of made-up ones."""
