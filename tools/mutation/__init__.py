"""The parts of tools/mutate.py. None imports the reference until it is in the copy."""
