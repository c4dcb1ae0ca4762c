"""Finds templates at any scale and angle."""
