"""The two drop-in commands: flags in, calls out."""
