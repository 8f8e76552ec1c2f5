"""Starting this session again in the guest or its twin, and following it."""
