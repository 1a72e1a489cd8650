import pytest

from scheduling.cgroup_plan import PodOnNode, plan_node
from scheduling.policy import PolicySet, QoSPolicy, Tenant

POLICIES = (
    QoSPolicy(name="web", revision=3, qos_class="LS", namespaces=("web",), cpu_weight=500),
    QoSPolicy(name="jobs", revision=1, qos_class="BE", namespaces=("jobs",)),
)
TENANTS = (Tenant(name="shop", revision=1, namespaces=("shop",), default_qos_policy="web"),)


@pytest.mark.parametrize(
    ("mode", "namespace", "expected"),
    [
        pytest.param("enforce", "web", [{"cpuWeight": 500}], id="matching-policy"),
        pytest.param("enforce", "shop", [{"cpuWeight": 500}], id="tenant-default"),
        pytest.param("enforce", "jobs", [], id="policy-that-sets-nothing"),
        pytest.param("enforce", "other", [], id="no-policy"),
        pytest.param("observe", "web", [], id="observe"),
    ],
)
def test_a_plan_names_only_what_a_policy_sets(mode, namespace, expected):
    policies = PolicySet(mode=mode, qos_policies=POLICIES, tenants=TENANTS)
    plan = plan_node(policies, {}, [PodOnNode("uid", namespace, "pod", {})])
    assert [intent.controls for intent in plan.pods] == expected
