"""From labelled audio to a model, and how good that model is. Never imported to listen."""
