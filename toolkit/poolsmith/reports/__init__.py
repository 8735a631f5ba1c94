"""Results as text, and as self-contained HTML pages that hold no script and load nothing."""
