"""Writing a trace, in the guest or its twin. The rest of `traces` runs on the host."""
