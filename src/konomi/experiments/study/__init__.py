"""Where the winner changes: one thing is varied and the rest held."""
