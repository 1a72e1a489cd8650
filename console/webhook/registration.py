"""The leader's part: keeps the webhook's objects in the cluster as they should be."""

import base64
import time
from collections.abc import Iterator, Sequence

from django.conf import settings

from console.kube.cluster_api import ApiError, ClusterApi, Raw, list_items
from console.webhook import names
from console.webhook.endpoint import Endpoint, ServiceEndpoint, parse_url
from console.webhook.models import Authority, Registration
from console.webhook.rotation import renew_authorities
from scheduling.classes import BAND_PRIORITIES
from scheduling.scheduler import Scheduler

HEAL_EVERY_SECONDS = 3
# What the leader found in the cluster is not acted on once it is older than this.
STALE_AFTER_SECONDS = 30
_TIMEOUT_SECONDS = 2
_PLAIN_RESOURCES = {
    f"{prefix}{name}" for prefix in ("", "requests.", "limits.") for name in ("cpu", "memory")
}


def configured_endpoint() -> Endpoint | None:
    if settings.SIMULATED:
        return ServiceEndpoint("loadline-system", "loadline-webhook")
    return parse_url(settings.WEBHOOK_URL) if settings.WEBHOOK_URL else None


def injected_namespaces(scheduler: Scheduler, now: float) -> list[str]:
    return sorted(
        name
        for name, labels in scheduler.cluster.objects["Namespace"].items()
        if name not in names.SYSTEM_NAMESPACES
        and any(labels.get(key) == "enabled" for key in settings.INJECTION_LABELS)
    )


def heal(namespaces: list[str], api: ClusterApi) -> None:
    endpoint = configured_endpoint()
    if endpoint is None:
        # Left behind, the configuration would have each labelled pod wait on a dead address.
        if Registration.objects.exists():
            api.delete(names.CONFIGURATION_PATH)
            Registration.objects.all().delete()
        return
    labels = settings.INJECTION_LABELS
    row = {"address": str(endpoint), "labels": labels, "namespaces": namespaces}
    try:
        # Stored before registering, so that the first call finds it.
        found = _survey(api) | {"checked_at": time.time()}
        Registration.objects.update_or_create(pk=1, defaults=row | found)
        _register(api, endpoint, labels)
    except ApiError as error:
        Registration.objects.update_or_create(pk=1, defaults=row | {"problem": str(error)})
        raise
    if (failed := Registration.objects.exclude(problem="")).exists():
        failed.update(problem="")


def webhooks(endpoint: Endpoint, labels: Sequence[str], bundle_pem: str) -> list[Raw]:
    """One entry a label, since a selector has no "or". Defaults are spelled out, to compare."""
    bundle = base64.b64encode(bundle_pem.encode()).decode()
    return [
        {
            "name": f"pods{index or ''}.webhook.loadline.dev",
            "clientConfig": endpoint.client_config() | {"caBundle": bundle},
            "rules": [
                {
                    "operations": ["CREATE"],
                    "apiGroups": [""],
                    "apiVersions": ["v1"],
                    "resources": ["pods"],
                    "scope": "Namespaced",
                }
            ],
            "namespaceSelector": {
                "matchLabels": {label: "enabled"},
                "matchExpressions": [
                    _not_in("kubernetes.io/metadata.name", names.SYSTEM_NAMESPACES),
                    *(_not_in(earlier, ["enabled"]) for earlier in labels[:index]),
                ],
            },
            "objectSelector": {
                "matchExpressions": [_not_in(names.OWN_POD_LABEL, names.OWN_POD_NAMES)]
            },
            "failurePolicy": "Ignore",
            "timeoutSeconds": _TIMEOUT_SECONDS,
            "sideEffects": "None",
            "matchPolicy": "Equivalent",
            # A later webhook may add a sidecar, whose resources must be converted too.
            "reinvocationPolicy": "IfNeeded",
            "admissionReviewVersions": ["v1"],
        }
        for index, label in enumerate(labels)
    ]


def _not_in(key: str, values: Sequence[str]) -> Raw:
    return {"key": key, "operator": "NotIn", "values": list(values)}


def _register(api: ClusterApi, endpoint: Endpoint, labels: Sequence[str]) -> None:
    trusted = renew_authorities(time.time())
    wanted = webhooks(endpoint, labels, "".join(each.certificate_pem for each in trusted))
    stored = api.get(names.CONFIGURATION_PATH)
    if stored is None:
        configuration = {
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": names.CONFIGURATION_NAME, "labels": names.MANAGED_BY},
            "webhooks": wanted,
        }
        api.create(names.CONFIGURATIONS, configuration)
    elif stored.get("webhooks") != wanted:
        api.patch(names.CONFIGURATION_PATH, {"webhooks": wanted})
    if new := [each.pk for each in trusted if each.published_at is None]:
        Authority.objects.filter(pk__in=new).update(published_at=time.time())


def _survey(api: ClusterApi) -> Raw:
    """Make the missing PriorityClasses, and learn what the API server will hold a pod to."""
    stored = {each["metadata"]["name"]: each for each in list_items(api, names.PRIORITY_CLASSES)}
    classes = {}
    for band, name in names.PRIORITY_CLASS_NAMES.items():
        # One that exists is taken as it is: its value cannot be changed, and may be an admin's.
        found = stored.get(name) or api.create(names.PRIORITY_CLASSES, _priority_class(band, name))
        classes[name] = {
            "priorityClassName": name,
            "priority": found["value"],
            "preemptionPolicy": found.get("preemptionPolicy") or "PreemptLowerPriority",
        }
    defaults = [(each["value"], name) for name, each in stored.items() if each.get("globalDefault")]
    return {
        "priority_classes": classes,
        "default_priority_class": min(defaults, default=(0, ""))[1],
        "constrained_namespaces": sorted(set(_constrained_namespaces(api))),
    }


def _priority_class(band: str, name: str) -> Raw:
    return {
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": {"name": name, "labels": names.MANAGED_BY},
        "value": BAND_PRIORITIES[band][len(BAND_PRIORITIES[band]) // 2],
        # Every band is above a service that has no class, which spare-time work must not displace.
        "preemptionPolicy": "PreemptLowerPriority" if band == "prod" else "Never",
        "description": f"Given by Loadline's webhook to pods of the {band} band.",
    }


def _constrained_namespaces(api: ClusterApi) -> Iterator[str]:
    """A quota refuses a pod that omits what it counts; a LimitRange puts it back, or refuses."""
    for quota in list_items(api, "/api/v1/resourcequotas"):
        if not _PLAIN_RESOURCES.isdisjoint(quota.get("spec", {}).get("hard") or ()):
            yield quota["metadata"]["namespace"]
    for limit_range in list_items(api, "/api/v1/limitranges"):
        for limit in limit_range.get("spec", {}).get("limits") or ():
            bounds = (each for each in limit.values() if isinstance(each, dict))
            if not all(map(_PLAIN_RESOURCES.isdisjoint, bounds)):
                yield limit_range["metadata"]["namespace"]
