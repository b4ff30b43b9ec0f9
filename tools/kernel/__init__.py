"""The parts of real_kernel.py: a Linux guest under qemu, and its log as branch records."""
