"""One trial: fit, checkpoint, evaluate, predict."""
