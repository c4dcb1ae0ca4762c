"""Neural detectors as `Network`s. Each heavy library is imported only by the module that needs it."""
