"""Follows both models layer by layer, to find each layer's own error."""
