"""One more kind of candidate: the fastest int8 copy whose outputs meet the user's limit."""
