"""The trained models that turn descriptors into genres, states, keys and track boundaries."""
