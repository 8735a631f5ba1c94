"""Small convolutions: how to tile one, and which of its neighbours it takes."""
