"""The Python front: `load` and `detect`."""
