"""What compiled code stands on: the compiler settings and the state that kernels share."""
