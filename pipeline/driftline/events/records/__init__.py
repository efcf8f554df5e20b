"""Kafka record bytes to rows. `decoder` is the way in; each format has a file."""
