"""Questions that a fitted forest can answer about itself."""


class Inspection:
    """The forests' methods for them."""
