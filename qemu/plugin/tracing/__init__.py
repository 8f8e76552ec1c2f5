"""Writes a trace, in the guest or its twin. The engine compares the traces."""
