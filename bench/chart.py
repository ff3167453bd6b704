"""The editing table as an SVG: a row of dots for each workload, on a logarithmic axis."""

import math
from typing import Any

import editing
from tables import figure

COLORS = {"fxir": "#0072b2", "mlir": "#e69f00", "torchscript": "#009e73", "torch_fx": "#cc79a7"}
NAMES = {"fxir": "fxir", **editing.PEERS}
WIDTH, LEFT, RIGHT, TOP, ROW_HEIGHT = 780, 160, 670, 64, 22
GRID = "#e2e2e2"


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y + 4:.0f}" text-anchor="{anchor}">{words}</text>'


def line(x1: float, y1: float, x2: float, y2: float) -> str:
    return f'<path d="M{x1:.0f} {y1:.0f}L{x2:.0f} {y2:.0f}" stroke="{GRID}"/>'


def dot(x: float, y: float, ir: str, hollow: bool = False) -> str:
    fill = "white" if hollow else COLORS[ir]
    return f'<circle cx="{x:.1f}" cy="{y}" r="5" fill="{fill}" stroke="{COLORS[ir]}"/>'


def draw(results: dict[str, Any]) -> str:
    ns = results["ns"]
    powers = [math.log10(time) for times in ns.values() for time in times.values()]
    low, high = min(math.floor(min(powers)), 0), math.ceil(max(powers))
    bottom = TOP + ROW_HEIGHT * len(editing.ROWS)

    def x_of(time: float) -> float:
        return LEFT + (RIGHT - LEFT) * (math.log10(time) - low) / (high - low)

    title = f"CPU nanoseconds a node, at {results['nodes']:,} nodes (less is better)"
    shapes = [text(LEFT, 16, title)]
    for index, ir in enumerate(ns):
        x = LEFT + 5 + 100 * index
        shapes += [dot(x, 40, ir), text(x + 10, 40, NAMES[ir])]
    for power in range(low, high + 1):
        x = x_of(10**power)
        shapes += [line(x, TOP - 8, x, bottom - 8), text(x, bottom + 4, f"{10**power:,}", "middle")]
    for index, row in enumerate(editing.ROWS):
        y = TOP + ROW_HEIGHT * index
        shapes += [text(LEFT - 14, y, row.label, "end"), line(LEFT, y, RIGHT, y)]
        shapes += [dot(x_of(ns[ir][row.name]), y, ir, ir in row.shrink) for ir in reversed(ns)]
        if "mlir" in ns:
            ratio = editing.speedup(results, "mlir", row.name)
            shapes.append(text(WIDTH - 16, y, f"{figure(ratio)}x MLIR", "end"))
    shapes.append(text(LEFT, bottom + 26, "Hollow: quadratic, and run on a smaller graph"))
    size = f'width="{WIDTH}" height="{bottom + 44}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" '
            'font-size="12" fill="#222">',
            f'<rect {size} fill="white"/>',
            *shapes,
            "</svg>\n",
        ]
    )
