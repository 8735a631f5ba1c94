"""Rules that call one of our operators."""
