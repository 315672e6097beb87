"""One fit, from settings and a table to a forest and its out-of-bag votes. Start with `fit`."""
