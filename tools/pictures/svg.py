"""Just enough SVG for the pictures. They have a white ground, so they also show on a dark page."""

from html import escape
from pathlib import Path

INK, FAINT, GRID = "#1f2328", "#59636e", "#e1e4e8"
# Okabe and Ito's colours, which stay apart for most colour-blind readers.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#999999")


class Picture:
    def __init__(self, width: int, height: int, title: str, subtitle: str) -> None:
        size = f'width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
        self._parts = [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">',
            f"<title>{escape(title)}</title>",
        ]
        self.add("rect", width=width, height=height, fill="white")
        self.text(16, 26, title, font_size=15, font_weight="bold")
        self.text(16, 45, subtitle, fill=FAINT)

    def add(self, tag: str, content: str = "", **attributes: float | str) -> None:
        written = "".join(
            f' {name.replace("_", "-")}="{escape(value) if isinstance(value, str) else round(value, 1)}"'
            for name, value in attributes.items()
        )
        self._parts.append(
            f"<{tag}{written}>{escape(content)}</{tag}>" if content else f"<{tag}{written}/>"
        )

    def text(self, x: float, y: float, text: str, fill: str = INK, **more: float | str) -> None:
        self.add("text", text, x=x, y=y, fill=fill, **more)

    def grid_line(self, x: float, top: float, bottom: float, label: str) -> None:
        self.add("line", x1=x, y1=top, x2=x, y2=bottom, stroke=GRID)
        self.text(x, bottom + 16, label, fill=FAINT, text_anchor="middle")

    def legend(self, x: float, y: float, colours: dict[str, str]) -> float:
        """Returns where the next entry would go."""
        for name, colour in colours.items():
            self.add("rect", x=x, y=y - 10, width=11, height=11, rx=2, fill=colour)
            self.text(x + 16, y, name)
            x += 36 + 7 * len(name)
        return x

    def save(self, path: Path) -> None:
        path.write_text("\n".join([*self._parts, "</svg>\n"]), encoding="utf-8")
