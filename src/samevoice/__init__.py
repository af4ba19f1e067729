"""Is this the same speaker? The public names are listed in `__init__.pyi` and load on first use."""

import os

import lazy_loader

# Unless this is set before it starts, onnxruntime keeps a device id and reports each model that it runs to Microsoft.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
