"""CPUs and NUMA zones: what nodes have, what pods ask for, and who holds what."""

from scheduling.numa.cpu_lists import format_cpu_list, parse_cpu_list
from scheduling.numa.pinning import RESOURCE_STATUS, Pinning, pinning_of

__all__ = ["RESOURCE_STATUS", "Pinning", "format_cpu_list", "parse_cpu_list", "pinning_of"]
