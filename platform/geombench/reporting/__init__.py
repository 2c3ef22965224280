"""Leaderboards as tables, plots, HTML and W&B runs."""
