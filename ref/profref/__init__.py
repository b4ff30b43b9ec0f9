"""A reference converter from perf samples to clang and BOLT profiles."""
