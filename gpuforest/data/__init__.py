"""X, y and the weights, in whatever form they came, as checked tables of numbers."""
