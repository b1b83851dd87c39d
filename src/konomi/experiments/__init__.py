"""compare, train and study."""
