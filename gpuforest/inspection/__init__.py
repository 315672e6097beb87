"""Questions that a fitted forest can answer about itself. See docs/inspection.md."""
