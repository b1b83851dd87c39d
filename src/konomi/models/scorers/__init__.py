"""What models learn. A few scorers serve them all."""
