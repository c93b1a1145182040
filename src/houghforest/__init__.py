"""Find, outline and count objects from a few dozen labelled images.

Each name is imported on first use. `__init__.pyi` lists them, for that and for type checkers.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
