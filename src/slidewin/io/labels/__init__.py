"""Reads labelled data sets and saved results. The content decides the format."""

from slidewin.io.labels.datasets import read_dataset
from slidewin.io.labels.saved import read_results

__all__ = ["read_dataset", "read_results"]
