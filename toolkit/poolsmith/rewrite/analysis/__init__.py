"""What is proved about a model's values: constants, shapes and readers."""
