"""Loadline and kube-scheduler in turn on one real control plane: `make bench`."""
