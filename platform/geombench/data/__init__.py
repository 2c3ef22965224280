"""From raw files to batches of clips."""
