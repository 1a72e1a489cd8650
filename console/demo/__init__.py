"""A simulated cluster behind the same interface, ingestion and workers as a real one."""

from pathlib import Path

POLICY_FILE = Path(__file__).with_name("policies.yaml")
