"""Draws docs/benchmarks.svg from the table of single joins in docs/benchmarks.md."""

import re
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"
LEFT, TOP, ROW, PIXELS_FOR_PEER = 100, 52, 34, 300
SERIES = {"one process": "#2a78c8", "two workers": "#e0913a"}


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{words}</text>'


def bar(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="12" fill="{colour}"/>'


def main() -> None:
    table = (DOCS / "benchmarks.md").read_text().split("\n\n| Workload")[1].split("\n\n")[0]
    rows = re.findall(r"^\| `(.+?)` \|.*?\| ([\d.]+) \| ([\d.]+) \|", table, re.MULTILINE)
    bottom, peer = TOP + ROW * len(rows), LEFT + PIXELS_FOR_PEER
    width = LEFT + PIXELS_FOR_PEER * max(1.3, *(float(r) for row in rows for r in row[1:])) + 50
    shapes = [f'<rect width="{width:.0f}" height="{bottom + 10}" fill="#fff"/>']
    for place, (label, colour) in enumerate(SERIES.items()):
        x = LEFT + 120 * place
        shapes += [bar(x, 10, 12, colour), text(x + 18, 20, label)]
    shapes.append(f'<path d="M{peer} {TOP - 6}V{bottom}" stroke="#777" stroke-dasharray="4"/>')
    shapes.append(text(peer, TOP - 12, "DuckDB's time", "middle"))
    for index, (name, *ratios) in enumerate(rows):
        y = TOP + ROW * index
        shapes.append(text(LEFT - 8, y + 17, name, "end"))
        for ratio, colour in zip(ratios, SERIES.values(), strict=True):
            length = PIXELS_FOR_PEER * float(ratio)
            shapes += [bar(LEFT, y, length, colour), text(LEFT + length + 5, y + 10, ratio)]
            y += 13
    (DOCS / "benchmarks.svg").write_text(
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{bottom + 10}"'
        ' font-family="sans-serif" font-size="12" fill="#222">\n' + "\n".join(shapes) + "\n</svg>\n"
    )


if __name__ == "__main__":
    main()
