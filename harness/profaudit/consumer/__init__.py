"""What clang and llvm-bolt do with a profile. Tests hold each rule against the real programs."""
