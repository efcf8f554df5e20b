"""Kernels that several learners share."""
