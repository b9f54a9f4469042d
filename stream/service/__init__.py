"""The daemon's main process: the configuration, the pool of workers, alerts and recording.

Start reading at `supervisor`, which connects the other modules. Nothing here may load numba or
FFmpeg, because they would double the memory of a small daemon. Only the workers load them.
"""
