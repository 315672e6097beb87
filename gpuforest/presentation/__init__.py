"""A fitted model as text, pictures and pages."""


class Presentation:
    """Every estimator's methods for them."""
