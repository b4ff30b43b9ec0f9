"""What llvm-profgen computes: counters, contexts, counts and post-processing."""
