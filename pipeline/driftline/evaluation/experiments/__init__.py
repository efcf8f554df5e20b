"""The papers' experiments: seeded, and with each claim beside what we measure."""
