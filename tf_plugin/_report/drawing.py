"""Draws one copy of a repeated block as SVG. grandalf does the layout."""

from dataclasses import dataclass, field
from html import escape
from typing import Any

from grandalf.graphs import Edge, Graph, Vertex
from grandalf.layouts import SugiyamaLayout

from tf_plugin._report.findings import RepeatedCode

# The layout takes more than linear time, and nobody reads a larger drawing.
MOST_NODES = 200
_LEFT_OUT = ("Const", "ReadVariableOp")
_CHARACTER_WIDTH, _HEIGHT, _GAP = 7.3, 22.0, 16.0

Point = tuple[float, float]


@dataclass
class _Box:
    w: float
    h: float = _HEIGHT
    xy: Point = (0.0, 0.0)


@dataclass
class _Path:
    points: list[Point] = field(default_factory=list)

    def setpath(self, points: list[Point]) -> None:
        self.points = points


def draw(block: RepeatedCode) -> tuple[str, str]:
    """The drawing, and a caption that says what it leaves out."""
    shown = [i for i, op in enumerate(block.node_ops) if op not in _LEFT_OUT]
    caption = "The first copy, without its constants and variable reads."
    if len(shown) > MOST_NODES:
        caption += f" Only the first {MOST_NODES} of {len(shown):,} ops are drawn."
    vertices = {i: Vertex(i) for i in shown[:MOST_NODES]}
    for i, vertex in vertices.items():
        vertex.view = _Box(len(block.node_ops[i]) * _CHARACTER_WIDTH + _GAP)
    pairs = sorted({(a, b) for a, b in block.edges if a in vertices and b in vertices})
    # Laid out from the results upwards, so that each op sits just above its consumer.
    edges = [Edge(vertices[b], vertices[a]) for a, b in pairs]
    for edge in edges:
        edge.view = _Path()

    parts, width, height = [], _GAP, 0.0
    for component in Graph(list(vertices.values()), edges).C:
        left, right, top, bottom = _lay_out(component)
        shapes = [*map(_arrow, component.sE), *(_node(v, block) for v in component.sV)]
        parts.append(
            f'<g transform="translate({width - left:.0f} {_GAP - top:.0f})">{"".join(shapes)}</g>'
        )
        width += right - left + _GAP
        height = max(height, bottom - top + 2 * _GAP)
    size = f'width="{width:.0f}" height="{height:.0f}" viewBox="0 0 {width:.0f} {height:.0f}"'
    return f'<svg {size} role="img" aria-label="{caption}">{"".join(parts)}</svg>', caption


def _lay_out(component: Any) -> tuple[float, float, float, float]:
    """Returns its left, right, top and bottom."""
    layout = SugiyamaLayout(component)
    layout.xspace, layout.yspace = _GAP, _GAP
    layout.init_all(inverted_edges=[])
    layout.draw()
    boxes = [vertex.view for vertex in component.sV]
    for box in boxes:
        box.xy = (box.xy[0], -box.xy[1])
    for edge in component.sE:
        edge.view.points = [(x, -y) for x, y in reversed(edge.view.points)]
    xs = [box.xy[0] + side * box.w / 2 for box in boxes for side in (-1, 1)]
    xs += [x for edge in component.sE for x, _ in edge.view.points]
    ys = [box.xy[1] + side * box.h / 2 for box in boxes for side in (-1, 1)]
    return min(xs), max(xs), min(ys), max(ys)


def _arrow(edge: Any) -> str:
    (x0, y0), *bends, (x1, y1) = edge.view.points
    half = _HEIGHT / 2
    # Straight down through each row, so that an edge passes no box.
    points = [
        (x0, y0 + half),
        *((x, y + d) for x, y in bends for d in (-half, half)),
        (x1, y1 - half),
    ]
    return f'<polyline points="{" ".join(f"{x:.0f},{y:.0f}" for x, y in points)}"/>'


def _node(vertex: Any, block: RepeatedCode) -> str:
    box, op, name = vertex.view, block.node_ops[vertex.data], block.copies[0][vertex.data]
    x, y = box.xy
    return (
        f'<g class="op"><title>{escape(name)}</title>'
        f'<rect x="{x - box.w / 2:.0f}" y="{y - box.h / 2:.0f}" width="{box.w:.0f}" '
        f'height="{box.h:.0f}" rx="4"/><text x="{x:.0f}" y="{y:.0f}">{escape(op)}</text></g>'
    )
