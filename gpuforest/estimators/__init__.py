"""The classes that users call, with scikit-learn's interface."""
