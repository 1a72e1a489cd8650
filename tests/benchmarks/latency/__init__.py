"""A service's tail latency beside batch work, on this machine's own kernel."""
