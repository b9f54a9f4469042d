"""Settings that the command line, the configuration and the Python interface share."""

MODEL = "default"
HOST = "127.0.0.1"
PORT = 8740
# The quietest half second in the corpus's classical music is at about this level.
SILENCE_DB = -70.0
BPM_RANGE = (50.0, 220.0)
