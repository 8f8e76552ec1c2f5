"""Comparing values across byte orders, and saying how they differ."""
