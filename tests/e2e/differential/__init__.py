"""Loadline's core against the real kube-scheduler, on drawn clusters and pods."""
