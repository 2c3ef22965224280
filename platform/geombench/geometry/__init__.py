"""Matrix functions and manifolds for PyTorch."""
