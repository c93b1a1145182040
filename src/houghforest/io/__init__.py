"""Images, label files and results, to and from disk.

`read_dataset` is imported on first use, since prediction reads no labels.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
