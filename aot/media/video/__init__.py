"""Footage in, and movies out."""
