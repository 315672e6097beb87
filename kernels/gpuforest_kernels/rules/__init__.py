"""What defines a forest. Both back ends compile these functions, which is why they grow the same trees."""
