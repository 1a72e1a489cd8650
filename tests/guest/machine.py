"""Boots a cgroup v2 guest with two NUMA nodes in qemu, from Debian's packages."""

import lzma
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.programs import require_program

_HERE = Path(__file__).parent
_CACHE = Path.home() / ".cache" / "loadline" / "guest"
_PACKAGES = ["busybox-static", "containerd", "runc"]
# In the order of loading. Newer kernels have some of them built in.
_MODULES = [
    *["virtio_ring", "virtio_pci_modern_dev", "virtio_pci_legacy_dev", "virtio", "virtio_pci"],
    *["virtio_blk", "netfs", "fscache", "9pnet", "9pnet_virtio", "9p", "overlay"],
]
_ZONE_MIB = 1536
_DISK_BYTES = 64 * 2**20


def qemu_command(out, module):
    """Prepares `out` for a guest that runs the Python module, logs there, and powers off."""
    qemu = require_program("qemu-system-x86_64")
    kubelet = require_program("kubelet")
    packages = _unpacked_packages()
    job = [sys.executable, "-u", "-m", module, str(packages), kubelet]
    _write_initramfs(out / "initramfs", packages, job)
    with (out / "disk").open("wb") as disk:
        disk.truncate(_DISK_BYTES)
    options = [
        ("-accel", "tcg,thread=multi"),
        ("-cpu", "max"),
        ("-m", f"{2 * _ZONE_MIB}M"),
        ("-smp", "4,sockets=2,cores=2,threads=1"),
        ("-object", f"memory-backend-ram,id=m0,size={_ZONE_MIB}M"),
        ("-object", f"memory-backend-ram,id=m1,size={_ZONE_MIB}M"),
        ("-numa", "node,nodeid=0,cpus=0-1,memdev=m0"),
        ("-numa", "node,nodeid=1,cpus=2-3,memdev=m1"),
        ("-nic", "none"),
        ("-display", "none"),
        ("-monitor", "none"),
        ("-serial", f"file:{out}/serial.log"),
        ("-kernel", str(next(packages.glob("boot/vmlinuz-*")))),
        ("-initrd", f"{out}/initramfs"),
        ("-append", "console=ttyS0 quiet panic=-1 mitigations=off"),
        ("-drive", f"file={out}/disk,format=raw,if=virtio,cache=unsafe"),
        ("-virtfs", "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap"),
        ("-virtfs", f"local,path={out},mount_tag=out,security_model=none"),
    ]
    return [qemu, "-no-reboot", *(word for option in options for word in option)]


def _unpacked_packages():
    unpacked = _CACHE / "packages"
    if unpacked.is_dir():
        return unpacked
    _CACHE.mkdir(parents=True, exist_ok=True)
    depends = _run("apt-cache", "depends", "linux-image-amd64").decode()
    kernel = re.search(r"Depends: (linux-image-\S+)", depends)
    assert kernel, "apt knows no linux-image-amd64; run `apt-get update` on a Debian host"
    with tempfile.TemporaryDirectory(dir=_CACHE) as scratch:
        _run("apt-get", "download", kernel[1], *_PACKAGES, cwd=scratch)
        for package in Path(scratch).glob("*.deb"):
            _run("dpkg", "-x", package, "root", cwd=scratch)
        # Last, so that an interrupted download is not taken for a whole one.
        Path(scratch, "root").rename(unpacked)
    return unpacked


def _write_initramfs(path, packages, job):
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        (root / "bin").mkdir()
        (root / "modules").mkdir()
        shutil.copy(next(packages.glob("**/bin/busybox")), root / "bin")
        shutil.copy(_HERE / "init.sh", root / "init")
        (root / "init").chmod(0o755)
        (root / "job").write_text(f"cd {shlex.quote(str(_HERE.parents[1]))}\n{shlex.join(job)}\n")
        modules = {file.name.partition(".")[0]: file for file in packages.rglob("*.ko*")}
        for position, name in enumerate(_MODULES):
            if file := modules.get(name):
                content = file.read_bytes()
                content = lzma.decompress(content) if file.suffix == ".xz" else content
                (root / "modules" / f"{position:02}-{name}.ko").write_bytes(content)
        names = "\n".join(str(file.relative_to(root)) for file in sorted(root.rglob("*")))
        path.write_bytes(_run("cpio", "-o", "-H", "newc", cwd=root, input=names.encode()))


def _run(program, *arguments, **options):
    done = subprocess.run([require_program(program), *arguments], capture_output=True, **options)
    assert done.returncode == 0, f"{program} failed: {done.stderr.decode()[-500:]}"
    return done.stdout
