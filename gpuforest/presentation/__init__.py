"""A fitted model as text, pictures and pages. Each module is imported when it is first needed."""

PICTURE_DEPTH = 3  # eight leaves fit a page
