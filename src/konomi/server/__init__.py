"""HTTP over a Recommender."""
