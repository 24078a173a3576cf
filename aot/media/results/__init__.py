"""A run's stored result, and all that is made from it."""
