"""One self-contained HTML page of text, tables and plots. All text is escaped."""

import base64
import io
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from ct_adapt.storage import PathLike, atomic_path

_LEGEND_CHARACTERS = 110  # across a page-wide plot
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff;
       max-width: 60rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
.answer { font-size: 1.2rem; font-weight: 600; margin: 0; padding: .3rem .9rem;
          background: #eef4fa; border-left: 4px solid #0072b2 }
h2 { margin-top: 2.5rem; border-bottom: 1px solid #d5dae1 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; margin: 1rem 0;
        display: block; overflow: auto; max-height: 45rem }
th { position: sticky; top: 0; background: #fff }
th, td { padding: .3rem .8rem; border-bottom: 1px solid #e4e8ed; text-align: left }
figure { margin: 1.5rem 0 } img { max-width: 100% } figcaption { color: #556; font-size: .9rem }
"""


def stacked_axes(rows: int = 1, row_height: float = 2.6) -> tuple[Figure, list[Axes]]:
    """Return a page-wide figure of `rows` plots that share their x axis; height in inches."""
    figure = Figure(figsize=(9, 0.5 + rows * row_height), constrained_layout=True)
    axes = list(figure.subplots(rows, 1, sharex=True, squeeze=False)[:, 0])
    for plot in axes:
        plot.grid(alpha=0.3)
    return figure, axes


def legend_above(plot: Axes) -> None:
    """Put the legend over the plot's top edge, where it hides no data, in rows that fit."""
    handles, labels = plot.get_legend_handles_labels()
    if labels:
        columns = max(_LEGEND_CHARACTERS // (max(map(len, labels)) + 8), 1)
        place: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0}
        plot.legend(handles, labels, ncol=columns, fontsize=9, frameon=False, **place)


class Page:
    """A report, built from top to bottom and then written as one file that works offline."""

    def __init__(self, title: str) -> None:
        self._title = escape(title)
        self._answers: list[str] = []
        self._parts: list[str] = []

    def heading(self, text: str) -> None:
        """Start a section."""
        self._parts.append(f"<h2>{escape(text)}</h2>")

    def answer(self, text: str) -> None:
        """Open the page with its answer, in large type. Several follow one another."""
        self._answers.append(f'<p class="answer">{escape(text)}</p>')

    def summary(self, findings: Iterable[str]) -> None:
        """List the findings at the top, under the answer."""
        items = "".join(f"<li>{escape(finding)}</li>" for finding in findings)
        self._parts.insert(0, f"<ul>{items}</ul>")

    def paragraph(self, text: str) -> None:
        """Add plain text."""
        self._parts.append(f"<p>{escape(text)}</p>")

    def statement(self, claims: Iterable[str], notes: Iterable[str], is_answer: bool) -> None:
        """Add claims, as the page's answer or else in place, and then the notes on them."""
        for claim in claims:
            (self.answer if is_answer else self.paragraph)(claim)
        for note in notes:
            self.paragraph(note)

    def table(self, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        """Add a table; floats are shown to four digits."""
        head = "".join(f"<th>{escape(cell)}</th>" for cell in header)
        body = "".join(f"<tr>{''.join(map(_cell, row))}</tr>" for row in rows)
        self._parts.append(f"<table><tr>{head}</tr>{body}</table>")

    def figure(self, figure: Figure, caption: str) -> None:
        """Embed a plot as a PNG, whose size does not grow with the number of samples."""
        for label in figure.findobj(Text):  # a $ in a signal's name must not start a formula
            if "$" in label.get_text():
                label.set_parse_math(False)
        image = io.BytesIO()
        figure.savefig(image, format="png", dpi=110)
        source = "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()
        text = escape(caption)
        self._parts.append(
            f'<figure><img src="{source}" alt="{text}"><figcaption>{text}</figcaption></figure>'
        )

    def write(self, path: PathLike) -> None:
        """Write the page atomically."""
        head = (
            '<!doctype html><html lang="en"><meta charset="utf-8">'
            '<meta name="viewport" content="width=device-width, initial-scale=1">'
            f"<title>{self._title}</title><style>{_STYLE}</style>"
        )
        with atomic_path(path) as scratch:
            parts = [head, f"<h1>{self._title}</h1>", *self._answers, *self._parts, "</html>"]
            scratch.write_text("\n".join(parts), encoding="utf-8")


def _cell(value: object) -> str:
    if isinstance(value, float | int):
        return f'<td class="number">{value:{".4g" if isinstance(value, float) else ","}}</td>'
    return f"<td>{escape(str(value))}</td>"
