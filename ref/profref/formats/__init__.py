"""Bytes to model values and back, one module for each format."""
