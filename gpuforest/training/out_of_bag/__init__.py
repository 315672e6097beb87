"""Judge a forest by the rows that each tree never drew."""
