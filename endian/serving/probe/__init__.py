"""Test any KServe v2 server for byte-order faults, with sums whose answers are known."""
