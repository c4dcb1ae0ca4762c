"""The pyramid, the scan and merging. Nothing here knows a model."""
