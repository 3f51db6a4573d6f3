"""Where work runs: devices, worker threads, ranks, and the folders that caches may use."""
