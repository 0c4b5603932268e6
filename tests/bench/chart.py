"""Draws hit ratios around a node's death as SVG."""

from collections.abc import Mapping, Sequence
from html import escape

WIDTH, HEIGHT = 760, 340
LEFT, RIGHT, TOP, BOTTOM = 60, 735, 60, 290
LOWEST_PERCENT = 50
COLOURS = ["#d9480f", "#868e96"]

Points = Sequence[tuple[float, float]]  # (seconds from the death, hit ratio)


def text(x: float, y: float, words: str, anchor: str = "middle", style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" {style}>{escape(words)}</text>'


def draw(series: Mapping[str, Points], first_s: int, last_s: int) -> str:
    def x_of(seconds: float) -> float:
        return LEFT + (RIGHT - LEFT) * (seconds - first_s) / (last_s - first_s)

    def y_of(percent: float) -> float:
        share = (max(percent, LOWEST_PERCENT) - LOWEST_PERCENT) / (100 - LOWEST_PERCENT)
        return BOTTOM - (BOTTOM - TOP) * share

    title = "Hit ratio when one node of three is killed, with memory full"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" role="img"'
        ' font-family="sans-serif" font-size="13" fill="#343a40">',
        f"<title>{title}</title>",
        f'<rect width="{WIDTH}" height="{HEIGHT}" rx="6" fill="#fff"/>',
        text(LEFT, 32, title, "start", 'font-size="17" font-weight="bold"'),
        text((LEFT + RIGHT) / 2, BOTTOM + 38, "seconds after kill -9"),
        f'<path d="M{x_of(0):.1f} {TOP}V{BOTTOM}" stroke="#495057" stroke-dasharray="4"/>',
    ]
    for percent in range(LOWEST_PERCENT, 101, 10):
        parts.append(f'<path d="M{LEFT} {y_of(percent):.1f}H{RIGHT}" stroke="#e9ecef"/>')
        parts.append(text(LEFT - 8, y_of(percent) + 4, f"{percent}%", "end"))
    parts += [text(x_of(s), BOTTOM + 18, str(s)) for s in range(first_s, last_s + 1, 2)]
    for row, (name, points) in reversed(list(enumerate(series.items()))):
        pen = f'fill="none" stroke="{COLOURS[row]}" stroke-width="3" stroke-linejoin="round"'
        line = " ".join(f"{x_of(s):.1f},{y_of(100 * ratio):.1f}" for s, ratio in points)
        legend_y = BOTTOM - 32 + 20 * row
        parts.append(f'<polyline points="{line}" {pen}/>')
        parts.append(f'<path d="M{RIGHT - 290} {legend_y}h24" {pen}/>')
        parts.append(text(RIGHT - 258, legend_y + 4, name, "start"))
    return "\n".join([*parts, "</svg>\n"])
