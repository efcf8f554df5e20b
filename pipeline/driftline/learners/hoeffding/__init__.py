"""The Hoeffding tree and its adaptive form."""
