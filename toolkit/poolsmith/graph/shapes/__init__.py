"""Types and shapes: what can be proved of them, and what a file only declares."""
