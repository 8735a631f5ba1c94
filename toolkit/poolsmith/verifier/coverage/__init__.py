"""What differs between two models, how a sample would reach it, and whether one has."""
