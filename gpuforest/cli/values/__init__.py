"""From a column of text to numbers, dates, booleans or levels."""
