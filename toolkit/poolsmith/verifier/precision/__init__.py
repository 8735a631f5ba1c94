"""What the noise judge knows of lower-precision copies: their layers, codings and usual faults."""
