"""Figures as plotly JSON. Colours name CSS variables, which static/js/charts.js resolves."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from html import escape
from typing import Any

Figure = dict[str, Any]
Trace = dict[str, Any]

_AXIS = {"gridcolor": "var(--border)", "zeroline": False, "automargin": True, "fixedrange": True}
_TIME_AXIS = _AXIS | {
    "type": "date",
    "showgrid": False,
    "linecolor": "var(--border)",
    "hoverformat": "%b %-d, %H:%M:%S UTC",
}
_LAYOUT = {
    "paper_bgcolor": "rgba(0,0,0,0)",
    "plot_bgcolor": "rgba(0,0,0,0)",
    "font": {"color": "var(--muted)", "size": 11},
    "margin": {"l": 8, "r": 12, "t": 8, "b": 8},
    "hoverlabel": {
        "bgcolor": "var(--surface)",
        "bordercolor": "var(--border-strong)",
        "font": {"color": "var(--text)"},
    },
}


def _date(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S}"


def line(
    name: str,
    times: Iterable[float],
    values: Sequence[float | None],
    *,
    colour: str = "series-1",
    dash: str = "solid",
    fill: bool = False,
    step: bool = False,
) -> Trace:
    """One series over time; None is a gap."""
    padded = [None, *values, None]
    # A point between two gaps has no line to either side, so it needs a dot to be seen.
    dot_sizes = [
        6 if before is None and after is None else 0
        for before, after in zip(padded, padded[2:], strict=False)
    ]
    trace = {
        "type": "scatter",
        "mode": "lines+markers",
        # plotly reads a subset of HTML in every text.
        "name": escape(name, quote=False),
        "x": [_date(seconds) for seconds in times],
        "y": [None if value is None else round(value, 3) for value in values],
        "connectgaps": False,
        "line": {
            "color": f"var(--{colour})",
            "width": 1.75,
            "dash": dash,
            "shape": "hv" if step else "linear",
        },
        "marker": {"size": dot_sizes, "opacity": 1, "line": {"width": 0}},
    }
    # plotly would shade straight across a gap, as if it held data.
    if fill and None not in values:
        trace |= {"fill": "tozeroy", "fillcolor": f"var(--{colour})/0.1"}
    return trace


def time_chart(
    traces: Sequence[Trace],
    *,
    unit: str = "",
    limit: float | None = None,
    span: tuple[float, float] | None = None,
    at_least: float | None = None,
) -> Figure:
    """Lines over time. `limit` draws a threshold; the y axis reaches `at_least` or higher."""
    layout: dict[str, Any] = _LAYOUT | {
        "hovermode": "x unified",
        "showlegend": True,
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
        "xaxis": _TIME_AXIS | {"spikecolor": "var(--border-strong)", "spikethickness": -2},
        "yaxis": _AXIS | {"rangemode": "tozero", "ticksuffix": unit, "hoverformat": ",.1f"},
    }
    if span is not None:
        layout["xaxis"]["range"] = [_date(seconds) for seconds in span]
    if at_least is not None:
        highest = max((y for trace in traces for y in trace["y"] if y is not None), default=0)
        layout["yaxis"]["range"] = [0, max(at_least, highest) * 1.03]
    if limit is not None:
        layout["shapes"] = [
            {
                "type": "line",
                "name": f"Threshold {limit:g}{unit}",
                "showlegend": True,
                "xref": "paper",
                "x0": 0,
                "x1": 1,
                "y0": limit,
                "y1": limit,
                "line": {"color": "var(--bad)", "width": 1.25, "dash": "dash"},
            }
        ]
    return {"data": list(traces), "layout": layout}


def heat_map(
    labels: Sequence[str],
    links: Sequence[str],
    times: Iterable[float],
    percents: Sequence[Sequence[float | None]],
) -> Figure:
    """Percentages by row and hour, first row on top. A click on a row follows its link."""
    trace = {
        "type": "heatmap",
        "x": [_date(seconds) for seconds in times],
        "y": [escape(label, quote=False) for label in labels],
        "z": percents,
        "zmin": 0,
        "zmax": 100,
        "xgap": 2,
        "ygap": 2,
        "colorscale": [[step / 4, f"var(--heat-{step})"] for step in range(5)],
        "colorbar": {"thickness": 8, "outlinewidth": 0, "ticksuffix": "%", "ypad": 0},
        "hoverongaps": False,
        "hovertemplate": "%{y}<br>%{x}<br>p99 %{z:.0f}%<extra></extra>",
    }
    rows = {"type": "category", "autorange": "reversed", "showgrid": False, "ticks": "", "dtick": 1}
    layout = _LAYOUT | {
        "xaxis": _TIME_AXIS | {"ticks": "", "showline": False},
        "yaxis": _AXIS | rows,
        "meta": {"rowLinks": list(links)},
    }
    return {"data": [trace], "layout": layout}
