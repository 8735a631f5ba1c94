"""Matchers and spellings that several rules share."""
