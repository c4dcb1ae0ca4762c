"""Ways of judging a window."""
