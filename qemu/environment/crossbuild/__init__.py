"""Toolchains and build backends."""
