"""The worker process, which plays and analyses sources and reports to the service in messages."""
