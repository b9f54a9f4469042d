"""General helpers that several packages share. They know nothing about genres."""
