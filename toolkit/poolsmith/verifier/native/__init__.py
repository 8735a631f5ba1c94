"""Checks each of our nodes against its stock body and its reference."""
