"""What this node's kernel offers, for the node's page and `loadline doctor`."""

import os

from nodeagent import VERSION
from nodeagent.cgroups import CgroupTree
from nodeagent.controls import CONTROLS
from nodeagent.readings import read_text

_CONTROL_OF_FEATURE = {
    "cpu.idle": "cpuIdle",
    "cpu.burst": "cpuBurstPercent",
    "memory.high": "memoryHighBytes",
    "io.weight": "ioWeight",
    "io.max": "ioReadIops",
}


def node_facts(tree: CgroupTree, sys_root: str) -> dict[str, str]:
    facts = {
        "agentVersion": VERSION,
        "kernel": os.uname().release,
        "cgroupVersion": f"v{tree.version}",
        "cgroupLayout": ", ".join(tree.pod_roots) or "unknown",
        "cgroupDriver": "unknown",
    }
    if not tree.pod_roots:
        return facts
    # A node whose driver was changed keeps the old, empty root until it is rebooted.
    pod_root = max(
        tree.pod_roots, key=lambda root: sum(f.startswith(f"{root}/") for f in tree.pods.values())
    )
    features = _features(tree, pod_root, sys_root)
    return facts | {
        "cgroupDriver": "systemd" if pod_root.endswith(".slice") else "cgroupfs",
        "features": ", ".join(name for name, has in features.items() if has),
        "missingFeatures": ", ".join(name for name, has in features.items() if not has),
    }


def _features(tree: CgroupTree, pod_root: str, sys_root: str) -> dict[str, bool]:
    """Looked for in the pods' parent, since a hierarchy's root lacks most control files."""
    unified = "" if tree.version == 2 else "unified"
    # A kernel booted with psi=0 may show the file and refuse to read it.
    features = {"psi": bool(read_text(os.path.join(tree.root, unified, pod_root, "cpu.pressure")))}
    for feature, name in _CONTROL_OF_FEATURE.items():
        control = CONTROLS[name]
        folder = os.path.join(tree.root, tree.mounts[control.controller], pod_root)
        file = control.file(tree.version)
        features[feature] = file is not None and os.path.exists(os.path.join(folder, file))
    features["numa"] = os.path.isdir(os.path.join(sys_root, "devices/system/node/node0"))
    return features
