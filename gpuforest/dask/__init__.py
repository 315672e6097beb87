"""Fit and predict on a Dask cluster. The forest is the one that a single machine would grow. See docs/large-data.md."""

try:
    from .fitting import fit
    from .predicting import predict, predict_proba
except ModuleNotFoundError as error:
    if error.name not in ("dask", "distributed"):
        raise
    message = f"A cluster needs {error.name}. In a checkout, run: pip install '.[dask]'"
    raise ModuleNotFoundError(message, name=error.name) from error

__all__ = ["fit", "predict", "predict_proba"]
