"""Learns genres from what stations play. It keeps descriptors, and never audio."""
