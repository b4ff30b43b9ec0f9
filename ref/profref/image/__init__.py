"""The profiled binary: segments, instructions, debug info and pseudo probes."""
