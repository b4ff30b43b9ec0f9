"""Judge a profile, or the tool that makes it, against the reference."""
