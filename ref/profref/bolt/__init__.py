"""What perf2bolt computes: edges, fall-throughs, address translation and statistics."""
