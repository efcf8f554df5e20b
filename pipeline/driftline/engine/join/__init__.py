"""Late labels: matching them to events, deadlines, and the health of their feed."""
