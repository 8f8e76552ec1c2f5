"""Differential traces: tests run again on both CPUs, to find the line at which they diverge."""
