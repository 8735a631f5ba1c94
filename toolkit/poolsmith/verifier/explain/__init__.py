"""Puts a verdict into words."""
