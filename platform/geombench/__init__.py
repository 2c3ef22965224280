"""Tune and benchmark two-person skeleton interaction recognition."""
