"""A /sys of plain files."""


def make_sys_root(root, cpu_lists, zone_kib=8 * 2**20):
    """One zone for each CPU list, and nothing about cores."""
    for zone, cpus in enumerate(cpu_lists):
        folder = root / f"devices/system/node/node{zone}"
        folder.mkdir(parents=True)
        (folder / "cpulist").write_text(f"{cpus}\n")
        lines = f"Node {zone} MemTotal: {zone_kib} kB\nNode {zone} MemFree: {zone_kib // 2} kB\n"
        (folder / "meminfo").write_text(lines)
    return root
