"""DDPG with Hindsight Experience Replay, under MPI or without it.

`__init__.pyi` lists the public names. Each is imported on first use, so that loading a policy needs
no simulator, and reading logs needs no torch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
