"""Commands: parse options, wire the parts, show progress."""
