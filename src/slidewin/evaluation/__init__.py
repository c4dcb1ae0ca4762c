"""Compares detections with labels."""
