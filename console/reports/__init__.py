"""Capacity reports."""
