"""Everything about stored bytes: the envelope, layouts and their upgrades, and the model file."""
