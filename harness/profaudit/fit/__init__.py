"""How much of a profile the consumer will apply to a build, from those two alone."""
