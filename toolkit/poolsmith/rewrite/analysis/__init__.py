"""What rules may ask about a model, and the proofs that they share."""
