"""Learns a detector from labelled boxes. Running a model never imports this."""
