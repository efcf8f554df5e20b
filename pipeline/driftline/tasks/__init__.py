"""What a target is: its encoding, the decision, the loss, the measures and the baselines."""
