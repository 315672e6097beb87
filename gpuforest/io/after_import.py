"""Run a function once some package has been imported, by whoever imports it, without importing it here."""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def after_import(package: str, action: Callable[[], None]) -> None:
    """At once, if the package is there already."""
    if sys.modules.get(package) is None:
        sys.meta_path.insert(0, _Finder(package, action))
    else:
        action()


class _Finder:
    """Leaves the search to the other finders. It stays in place, since a search need not lead to an import."""

    def __init__(self, package: str, action: Callable[[], None]) -> None:
        self.package = package
        self.action = action

    def find_spec(self, name: str, path: Any = None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != self.package:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                loader: Any = spec.loader and _Loader(spec.loader, self.action)
                spec.loader = loader
                return spec
        return None


class _Loader:
    """The package's own loader, with the action at its end."""

    def __init__(self, loader: Any, action: Callable[[], None]) -> None:
        self.loader = loader
        self.action = action

    def __getattr__(self, name: str) -> Any:
        return getattr(self.loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self.loader
        self.loader.exec_module(module)
        self.action()
