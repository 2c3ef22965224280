"""GeomNet and its baselines, one module each."""
