"""Learners that keep chosen examples and classify by the nearest of them."""
