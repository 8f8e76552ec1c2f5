"""Speed and memory targets, each measured beside its peer in one run."""
