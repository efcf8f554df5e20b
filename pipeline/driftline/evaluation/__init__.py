"""Backtests, experiments, recovery analysis and reports."""
