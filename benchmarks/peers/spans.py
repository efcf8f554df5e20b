"""What the peers' hand-made history features have in common."""

SPAN_SECONDS = (3 * 3600, 3 * 86_400, 30 * 86_400)
PRIOR_WEIGHT = 5.0
"""A label rate is smoothed with this many labels at the stream's own rate."""
