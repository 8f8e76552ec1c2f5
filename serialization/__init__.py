"""Tensor formats."""
