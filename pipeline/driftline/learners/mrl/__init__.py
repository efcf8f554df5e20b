"""MRL: two competing windows that forget by evidence, and a repository of past concepts."""
