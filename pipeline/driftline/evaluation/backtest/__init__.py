"""The engine, run over a file."""
