"""Trains genre models from labelled audio, and evaluates them. Live analysis never imports this."""
