from nodeagent.topology import read_topology
from tests.support.fake_sys import make_sys_root


def write(root, name, text):
    path = root / "devices/system/cpu" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{text}\n")


def test_without_topology_folders_each_cpu_is_a_core(tmp_path):
    assert read_topology(tmp_path) is None
    assert read_topology(make_sys_root(tmp_path, ["0-1", "2"], zone_kib=4)) == {
        "cpus": [[0, 0, 0, 0], [1, 1, 0, 0], [2, 2, 1, 1]],
        "memoryBytes": {"0": 4096, "1": 4096},
    }


def test_siblings_share_a_core_and_offline_cpus_are_left_out(tmp_path):
    write(tmp_path, "online", "0-2")
    for cpu, siblings in enumerate(["0,2", "1,3", "0,2", "1,3"]):
        write(tmp_path, f"cpu{cpu}/topology/thread_siblings_list", siblings)
        write(tmp_path, f"cpu{cpu}/topology/physical_package_id", -1)
    assert read_topology(tmp_path)["cpus"] == [[0, 0, 0, 0], [1, 1, 0, 0], [2, 0, 0, 0]]
