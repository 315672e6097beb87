"""Stands in for the `cudf` module, over pandas. Its series give their values as the emulator's device arrays.

It has only what cuDF's documentation shows, and as there, nothing reaches NumPy unasked. `downloads` has the length of
all that was asked to the host.
"""

import pandas as pd

from tests.emulator import arrays

__version__ = "26.10.0"
downloads = []


class _OnDevice:
    def __init__(self, host):
        self._host = host
        self.shape, self.ndim = host.shape, host.ndim

    def __len__(self):
        return len(self._host)

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a host NumPy array via __array__ is not allowed")

    def to_pandas(self):
        downloads.append(len(self))
        return self._host


class Index(_OnDevice):
    pass


class Series(_OnDevice):
    def __init__(self, host):
        super().__init__(host)
        self.name, self.null_count = host.name, int(host.isna().sum())
        self.dtype = getattr(host.dtype, "numpy_dtype", host.dtype)  # any of NumPy's types may have nulls
        if isinstance(host.dtype, pd.CategoricalDtype):
            self.dtype = CategoricalDtype(host.dtype)
        elif isinstance(host.dtype, pd.StringDtype):
            self.dtype = host.to_numpy().dtype

    @property
    def iloc(self):
        return _Positions(self._host)

    def head(self, n):
        return self.iloc[:n]

    def isna(self):
        return Series(self._host.isna())

    def sum(self):
        return self._host.sum()

    def astype(self, dtype):
        return Series(self._host.astype(dtype))

    def to_cupy(self, na_value=None):
        if self.null_count and (na_value is None or self.dtype.kind != "f"):
            raise ValueError("Column must have no nulls.")
        return arrays.asarray(self._host.to_numpy(self.dtype))

    def factorize(self):
        places, values = self._host.factorize(sort=True)
        return arrays.asarray(places.astype("int8" if len(values) <= 128 else "int32")), Index(values)


class CategoricalDtype:
    name, kind = "category", "O"

    def __init__(self, host):
        self.ordered, self.categories = host.ordered, _Categories(host.categories)

    def __str__(self):
        return self.name


class _Categories(Index):
    def to_arrow(self):
        import pyarrow

        return pyarrow.array(self._host)


class _Positions:
    def __init__(self, host):
        self._host = host

    def __getitem__(self, key):
        return Series(self._host.iloc[key])


class DataFrame(_OnDevice):
    def __init__(self, host):
        super().__init__(host)
        self.columns = host.columns

    def __getitem__(self, name):
        return Series(self._host[name])

    def items(self):
        return ((name, self[name]) for name in self.columns)

    def to_cupy(self):
        return arrays.asarray(self._host.to_numpy())
