"""Models as each format saved them, with their predictions. Every later release must open them."""
