"""Find each column's levels, and rank values among them."""
