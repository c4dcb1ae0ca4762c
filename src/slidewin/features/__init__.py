"""What is computed from pixels before windows are judged."""
