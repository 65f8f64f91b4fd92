"""Trials, pairing and verdicts: does the model beat the cheapest outside reader of the same state?

The names in `__init__.pyi` are imported on first use, so reporting loads no model library.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
