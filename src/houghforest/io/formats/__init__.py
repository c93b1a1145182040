"""One module for each label format, with its reader and, where we write it, its writer."""

from importlib import import_module
from types import ModuleType


def module(format: str) -> ModuleType:
    """A format's module, imported only now, with the libraries that it needs."""
    return import_module(f"{__name__}.{format}")
