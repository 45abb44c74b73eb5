"""Results as Markdown tables, and as a chart."""

import math
from xml.sax.saxutils import escape


def format_cell(cell) -> str:
    if not isinstance(cell, float):
        return str(cell)
    return f"{cell:.0f}" if cell >= 100 else f"{cell:#.3g}"


class Table:
    def __init__(self, title: str, *columns: str):
        self.title, self.columns, self.rows, self.misses = title, columns, [], 0

    def add(self, *cells, met: bool = True) -> None:
        self.rows.append((cells, met))
        self.misses += not met

    def __str__(self) -> str:
        lines = [f"### {self.title}", "", f"| {' | '.join(self.columns)} |"]
        lines.append("|---|" + "--:|" * (len(self.columns) - 1))
        for cells, met in self.rows:
            lines.append(f"| {' | '.join(map(format_cell, cells))}{'' if met else ' (missed)'} |")
        return "\n".join(lines) + "\n"


def chart(table: Table) -> str:
    """An SVG of a table's stock and our times, as pairs of bars on a logarithmic axis from 1 ms to 10 s."""
    rows = [cells for cells, _ in table.rows if cells[0].endswith(("work_s", "launch_s"))]
    left, decade, pitch = 220, 120, 34
    height = 50 + pitch * len(rows)
    parts = [f'<rect width="780" height="{height}" fill="white"/>']
    for power, label in enumerate(["1 ms", "10 ms", "100 ms", "1 s", "10 s"]):
        x = left + power * decade
        parts.append(f'<path d="M{x} 26V{height - 18}" stroke="#ddd"/>')
        parts.append(f'<text x="{x}" y="{height - 5}" text-anchor="middle">{label}</text>')
    colours = {"stock NodeManager": "#999", "nmd and locfs": "#1a66cc"}
    for n, (label, colour) in enumerate(colours.items()):
        parts.append(f'<text x="{left + n * 150}" y="16" fill="{colour}" font-weight="bold">{label}</text>')
    for n, (name, stock, ours, *_) in enumerate(rows):
        y = 30 + n * pitch
        parts.append(f'<text x="{left - 8}" y="{y + 17}" text-anchor="end">{escape(name[:-2])}</text>')
        for top, seconds, colour in zip((y, y + 13), (stock, ours), colours.values(), strict=True):
            width = max(1, round(decade * math.log10(seconds * 1000)))
            parts.append(f'<rect x="{left}" y="{top}" width="{width}" height="12" fill="{colour}"/>')
            parts.append(f'<text x="{left + width + 4}" y="{top + 10}">{format_cell(seconds)} s</text>')
    font = 'font-family="sans-serif" font-size="12"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 780 {height}" {font}>'
    return "\n".join([head, *parts, "</svg>\n"])
