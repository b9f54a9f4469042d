"""Wires sources to outputs, and keeps them running."""
