from html import escape

INK = "var(--sv-text, #1f2430)"
MUTED = "var(--sv-muted, #667085)"
PAPER = "var(--sv-surface, #ffffff)"
RULE = "var(--sv-line-strong, #c3c9d4)"
CHARACTER = 0.61
# A colour and how strongly it is laid on.
Tint = list[tuple[str, float]]
# Pieces of text with their colours.
Coloured = list[tuple[str, str]]


def as_text(text: str, quote: bool = True) -> str:
    """For XML, which has no way to write most control characters."""
    return escape("".join(c if c.isprintable() or c == "\n" else "\ufffd" for c in text), quote)


class Canvas:
    """Collects SVG elements, and grows to hold them. All text is escaped here."""

    def __init__(self) -> None:
        self._parts: list[str] = []
        self.width = self.height = 0.0

    def _reach(self, x: float, y: float) -> None:
        """Grows to hold this point."""
        self.width, self.height = max(self.width, x), max(self.height, y)

    def text(
        self, x: float, y: float, runs: str | Coloured, size: float = 10, anchor: str = "start",
        upright: bool = True,
    ) -> None:  # fmt: skip
        """Plain text is muted."""
        pieces = [(runs, MUTED)] if isinstance(runs, str) else runs
        length = sum(len(text) for text, _ in pieces) * size * CHARACTER
        self._reach(x + length * {"start": 1, "middle": 0.5, "end": 0}[anchor] * upright, y + 3)
        turn = "" if upright else f' transform="rotate(-90 {x:.1f} {y:.1f})"'
        spans = "".join(f'<tspan style="fill:{colour}">{as_text(text)}</tspan>' for text, colour in pieces)
        self._parts.append(
            f'<text x="{x:.1f}" y="{y:.1f}" font-size="{size}" text-anchor="{anchor}"{turn}>{spans}</text>'
        )

    def line(self, x1: float, y1: float, x2: float, y2: float, colour: str) -> None:
        self._parts.append(
            f'<path d="M{x1:.1f} {y1:.1f}L{x2:.1f} {y2:.1f}" style="stroke:{colour}" stroke-width="2" '
            'stroke-linecap="round"/>'
        )

    def label_top(self, left: float, top: float, width: float, runs: Coloured, colour: str) -> None:
        """Names the columns of a grid that has its corner here, over a line along them."""
        self.text(left, top - 12, runs)
        self.line(left + 1, top - 6, left + width - 3, top - 6, colour)

    def label_side(self, top: float, height: float, runs: Coloured, colour: str) -> None:
        """The same for its rows, at the left edge."""
        self.text(10, top, runs, anchor="end", upright=False)
        self.line(16, top + 1, 16, top + height - 3, colour)
        self._reach(0, top + 6.2 * sum(len(text) for text, _ in runs))

    def cell(
        self, box: tuple[float, float, float, float], role: str, key: int, tint: Tint, labels: list[str],
        tip: str, dashed: bool = False,
    ) -> None:  # fmt: skip
        """Cells with one `key` light up together."""
        x, y, width, height = box
        self._reach(x + width, y + height)
        shape = (
            f'x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" rx="{min(4, width / 5):.1f}"'
        )
        dashes = ' stroke-dasharray="3 2"' if dashed else ""
        self._parts.append(f'<g class="sv-{role}" data-key="{key}"><title>{as_text(tip)}</title>')
        self._parts.append(f'<rect {shape} style="fill:{PAPER};stroke:{RULE}" stroke-width="0.8"{dashes}/>')
        self._parts += [
            f'<rect {shape} style="fill:{colour}" opacity="{amount:.2f}"/>' for colour, amount in tint
        ]
        fitting = [label for label in labels[: int(height // 11)] if len(label) * 10 * CHARACTER <= width - 1]
        first = y + height / 2 + 3.5 - 5.5 * (len(fitting) - 1)
        for row, label in enumerate(fitting):
            self.text(x + width / 2, first + 11 * row, [(label, INK)], anchor="middle")
        self._parts.append("</g>")

    def place(self, other: "Canvas", x: float, y: float) -> None:
        self._parts += [f'<g transform="translate({x:.1f} {y:.1f})">', *other._parts, "</g>"]
        self._reach(x + other.width, y + other.height)

    def svg(self, label: str, background: bool = False) -> str:
        width, height = self.width + 4, self.height + 4
        paper = f'<rect width="100%" height="100%" style="fill:{PAPER}"/>' if background else ""
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" class="sv-picture" role="img" aria-label="{as_text(label)}" '
            f'width="{width:.0f}" height="{height:.0f}" viewBox="0 0 {width:.0f} {height:.0f}" '
            f'font-family="ui-monospace, Menlo, Consolas, DejaVu Sans Mono, monospace">{paper}{"".join(self._parts)}</svg>'
        )
