"""The fitted forest: its arrays, what they mean, and what it remembers of its training."""
