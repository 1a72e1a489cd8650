"""In a large cluster a page comes at once, and its slow parts follow (ui/later.html)."""

from django.http import HttpRequest, QueryDict

from console.nodes.models import Node

# Up to here the slow parts are quick, and the page needs no script.
MOST_NODES_AT_ONCE = 200


def is_large_cluster() -> bool:
    return Node.objects.order_by()[MOST_NODES_AT_ONCE:].exists()


def later_url(request: HttpRequest, *, keeps_query: bool = True) -> str:
    """Where this page is whole, or "" if it should be so now."""
    if request.method != "GET" or "whole" in request.GET or not is_large_cluster():
        return ""
    query = request.GET.copy() if keeps_query else QueryDict(mutable=True)
    query["whole"] = "1"
    return f"{request.path}?{query.urlencode()}"
