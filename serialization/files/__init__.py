"""Mapping files, splicing them, and writing them whole or not at all."""
