"""Finding, naming and repairing byte-order damage. `endian.models` has the public names."""
