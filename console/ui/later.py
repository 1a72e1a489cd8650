"""In a large cluster a page comes at once, and its slow parts follow (ui/later.html)."""

from django.http import HttpRequest, QueryDict

from console.nodes.models import Node

# Up to here every figure is worked out on request, so none is minutes old.
MOST_NODES_AT_ONCE = 200
# Up to here the slow parts are quick, and the page needs no script. They take 4 ms a node.
_MOST_NODES_FOR_A_WHOLE_PAGE = 50


def is_large_cluster() -> bool:
    return _has_more_nodes_than(MOST_NODES_AT_ONCE)


def _has_more_nodes_than(count: int) -> bool:
    return Node.objects.order_by()[count:].exists()


def later_url(request: HttpRequest, *, keeps_query: bool = True) -> str:
    """Where this page is whole, or "" if it should be so now."""
    if request.method != "GET" or "whole" in request.GET:
        return ""
    if not _has_more_nodes_than(_MOST_NODES_FOR_A_WHOLE_PAGE):
        return ""
    query = request.GET.copy() if keeps_query else QueryDict(mutable=True)
    query["whole"] = "1"
    return f"{request.path}?{query.urlencode()}"
