"""The values that pass between stages. No I/O."""
