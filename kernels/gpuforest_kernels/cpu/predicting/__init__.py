"""Walk rows through fitted trees."""
