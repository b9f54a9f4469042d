"""Where events go. A new kind is an Output, with its settings listed in `daemon.config`."""
