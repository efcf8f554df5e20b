"""The FLORA family (Widmer and Kubat, 1996): readable rules over a window of trusted examples."""

from driftline.learners.flora.family import Flora, Flora2, Flora3, Flora4

__all__ = ["Flora", "Flora2", "Flora3", "Flora4"]
