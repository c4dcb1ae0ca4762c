"""Detections, protocols, resizing, errors, threads and vector types. Imports no other package."""
