"""Mathematics on arrays, with no I/O."""
