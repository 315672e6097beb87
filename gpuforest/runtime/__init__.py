"""Where work runs: the choice of a device and of threads, blocks of work, progress and memory."""
