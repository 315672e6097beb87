"""From a text file or a workbook to a grid of cells, and from that to the table in it. Cells stay text."""
