"""The records of trials and sweeps, and the leaderboards derived from them."""
