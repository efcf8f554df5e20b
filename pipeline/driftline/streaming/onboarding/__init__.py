"""`init` and `check`: looking at a cluster and its topics without changing them."""
