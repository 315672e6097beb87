"""Cut work into even parts."""


def slices(length: int, most: int, multiple_of: int = 1) -> list[slice]:
    """Cut range(length) into even slices of at most `most`: a multiple of this many, if there is enough to cut."""
    n_slices = -(-length // max(most, 1))
    n_slices = min(-(-n_slices // multiple_of) * multiple_of, length)
    return [slice(length * index // n_slices, length * (index + 1) // n_slices) for index in range(n_slices)]
