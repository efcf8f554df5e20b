"""The FLORA family (Widmer and Kubat, 1996): readable rules over a window of trusted examples."""
