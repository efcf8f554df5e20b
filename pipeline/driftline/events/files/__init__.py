"""Files to rows, one module for each format."""
