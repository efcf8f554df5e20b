"""The default learner: several cheap experts, and a combiner that learns whom to believe."""
