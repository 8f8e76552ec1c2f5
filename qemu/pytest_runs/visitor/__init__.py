"""`endian test` puts this folder on the path of an interpreter that does not have endian."""
