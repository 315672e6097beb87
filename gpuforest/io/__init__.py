"""Fitted models on their way out and back: the model file, and exports to other libraries."""
