"""Runs a detector over files: photos, videos and rasters, here or on a cluster, and makes the page to review."""
