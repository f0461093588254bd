"""The marks that figures share: lines with bands, points with intervals, reference lines, heat maps."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from workbench.plots import theme
from workbench.plots.theme import canvas, cell, label

ROW = 26
Where = Mapping[str, int]


def style(rows: pd.DataFrame) -> dict[str, Any]:
    """The line and marker of the condition that `rows` belong to."""
    first = rows.iloc[0]
    return styled(first["colour"], (theme.RULES | theme.CONTROLS).get(first["rule"], theme.PLAIN))


def styled(colour: str, mark: tuple[str, str] = theme.PLAIN) -> dict[str, Any]:
    return {
        "line": {"color": colour, "dash": mark[1], "width": 2},
        "marker": {"color": colour, "symbol": mark[0], "size": 7},
    }


def named(figure: go.Figure, name: object) -> dict[str, Any]:
    """A trace's name, which the legend shows once however many panels it is in."""
    first = all(trace.legendgroup != label(name, 1000) for trace in figure.data)
    return {"name": label(name, 30), "legendgroup": label(name, 1000), "showlegend": first}


def errors(rows: pd.DataFrame, value: str, colour: str, scale: float = 1) -> dict[str, Any]:
    above, below = rows[f"{value}_high"] - rows[value], rows[value] - rows[f"{value}_low"]
    return {
        "array": scale * above,
        "arrayminus": scale * below,
        "color": colour,
        "thickness": 1.5,
        "width": 0,
    }


def band(figure: go.Figure, rows: pd.DataFrame, x: str, y: str, colour: str, at: Where) -> None:
    rows = rows.dropna(subset=f"{y}_low")
    figure.add_scatter(
        x=np.concatenate([rows[x], rows[x][::-1]]).astype(float),
        y=np.concatenate([rows[f"{y}_low"], rows[f"{y}_high"][::-1]]),
        mode="none",
        fill="toself",
        fillcolor=theme.translucent(colour, 0.15),
        hoverinfo="skip",
        showlegend=False,
        **at,
    )


def level(figure: go.Figure, axis: str, value: float, at: Where, name: str = "", **line: str) -> None:
    """A reference line where `axis` equals `value`, explained in the legend if it has a `name`."""
    line = {"color": theme.GREY, "dash": "dot" if name else "solid", **line}
    own = figure.get_subplot(**at)
    references = {"x": own.yaxis.anchor, "y": own.xaxis.anchor}
    across = "y" if axis == "x" else "x"
    references[across] += " domain"
    ends = {f"{axis}0": value, f"{axis}1": value, f"{across}0": 0, f"{across}1": 1}
    figure.add_shape(
        type="line",
        xref=references["x"],
        yref=references["y"],
        line={"width": 1.2, **line},
        layer="above",
        **ends,
    )
    if name:
        key = {"mode": "lines", "line": {"width": 1.2, **line}, "legendrank": 2000, **named(figure, name)}
        figure.add_scatter(x=[None], y=[None], **key, **at)


def name_rows(figure: go.Figure, names: Sequence[str]) -> None:
    """Label rows 0, 1, … from the top. They are numbers because plotly would read a name like 007 as one."""
    figure.update_yaxes(
        tickvals=list(range(len(names))),
        ticktext=list(names),
        range=[len(names) - 0.4, -0.6],
        ticks="",
        showline=False,
        ticklabelstandoff=6,
    )


def forest(
    title: str,
    subtitle: str,
    panels: Mapping[str, tuple[pd.DataFrame, str]],
    by: str = "condition",
    scale: float = 1,
) -> go.Figure:
    """A point and interval in a row for each value of `by`. `panels` maps a title to its rows and column."""
    names = list(dict.fromkeys(name for rows, _ in panels.values() for name in rows[by]))
    figure = canvas(title, subtitle, ROW * len(names) + 30, list(panels), shared_yaxes=True)
    for panel, (rows, value) in enumerate(panels.values()):
        for _, own in rows.groupby(["colour", "rule"], sort=False):
            marker = {**style(own)["marker"], "size": 9}
            figure.add_scatter(
                x=scale * own[value],
                y=[names.index(name) for name in own[by]],
                error_x=errors(own, value, marker["color"], scale),
                mode="markers",
                marker=marker,
                hoverinfo="x+y",
                showlegend=False,
                **cell(panel),
            )
    name_rows(figure, [label(name, 44) for name in names])
    return figure


def histograms(figure: go.Figure, bins: pd.DataFrame, at: Where) -> None:
    """The `correct` and `incorrect` shares of bins from `left` to `right`, one over the other."""
    edges = np.repeat([*bins["left"], bins["right"].iloc[-1]], 2)
    for side, colour, dash in (
        ("correct", theme.CORRECT, "solid"),
        ("incorrect", theme.INCORRECT, "3px,2px"),
    ):
        figure.add_scatter(
            x=edges,
            y=[0, *np.repeat(bins[side], 2), 0],
            mode="lines",
            line={"color": colour, "width": 1.5, "dash": dash},
            fill="tozeroy",
            fillcolor=theme.translucent(colour, 0.18),
            **named(figure, f"{side} options"),
            **at,
        )


def shading(values: Any, centre: float | None, title: str, pale: bool = False) -> dict[str, Any]:
    """A heat map's colours: from zero up, or to either side of `centre`. `pale` ones go under text."""
    colours = theme.SEQUENTIAL if centre is None else theme.DIVERGING
    if pale:
        colours = colours[:3] if centre is None else colours[1:-1]
    reach = float(np.nan_to_num(np.abs(np.asarray(values, dtype=float) - (centre or 0))).max()) or 1.0
    return {
        "z": values,
        "zmin": 0 if centre is None else centre - reach,
        "zmax": (centre or 0) + reach,
        "colorscale": colours,
        "colorbar": {
            "title": {"text": title, "side": "right", "font": {"size": 13}},
            "thickness": 14,
            "outlinewidth": 0,
        },
        "xgap": 1,
        "ygap": 1,
    }


def whole_ticks(values: Any) -> dict[str, int]:
    """Axis settings for counts such as layers, where a tick at 2.5 would mean nothing."""
    span = max(values) - min(values)
    return {"tick0": 0, "dtick": next((step for step in (1, 2, 5, 10, 20) if span <= 8 * step), 50)}
