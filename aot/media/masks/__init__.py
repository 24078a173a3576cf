"""Masks in, as people bring them, and the forms in which we keep them."""
