"""Run the lit suite against a chosen converter."""
