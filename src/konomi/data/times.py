"""Times are int64 microseconds since 1970, UTC. An order column is held in the same form."""

DAY = 86_400_000_000
STEP = 1_000_000  # one unit of an order column
NO_TIME = -(2**62)  # stands where a time is missing; far from every real one, and safe to subtract from
