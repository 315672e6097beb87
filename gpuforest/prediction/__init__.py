"""Walk rows through fitted trees, and turn the trees' votes into answers."""
