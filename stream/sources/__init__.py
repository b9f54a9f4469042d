"""Where audio comes from. A new kind is a Source, listed in `kinds`."""
