"""Shows figures beside their targets, as text and as Markdown."""

from pathlib import Path

from bench.figures import Figure, Skipped, Target

Results = dict[str, list[Figure | Skipped]]  # by benchmark

_COLUMNS = ("figure", "result", "range", "must reach", "aim")
_BEGIN, _END = "<!-- figures: begin -->\n", "<!-- figures: end -->\n"


def as_text(figures: list[Figure | Skipped]) -> str:
    rows = [_COLUMNS, *map(_cells, figures)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  " + "   ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def as_markdown(heading: str, results: Results) -> str:
    rows = [("benchmark", *_COLUMNS), ("---",) * (1 + len(_COLUMNS))]
    for name, figures in results.items():
        rows += [("" if at else f"`{name}`", *_cells(figure)) for at, figure in enumerate(figures)]
    return f"{heading}\n\n" + "".join(f"| {' | '.join(row)} |\n" for row in rows)


def summary(results: Results) -> str:
    met = [
        figure.must.admits(figure.value)
        for figures in results.values()
        for figure in figures
        if isinstance(figure, Figure) and figure.must
    ]
    return f"Targets: {met.count(True)} met, {met.count(False)} missed."


def publish(table: str, page: Path) -> None:
    before, rest = page.read_text().split(_BEGIN)
    _, after = rest.split(_END)
    page.write_text(before + _BEGIN + table + _END + after)


def _cells(figure: Figure | Skipped) -> tuple[str, ...]:
    if isinstance(figure, Skipped):
        return figure.name, f"skipped: {figure.reason}", "", "", ""
    low, high = (figure.unit.format(extreme(figure.samples)) for extreme in (min, max))
    spread = f"{low} to {high}" if low != high else ""
    return (
        figure.name,
        figure.unit.format(figure.value),
        spread,
        *(_judged(figure, t) for t in (figure.must, figure.aim)),
    )


def _judged(figure: Figure, target: Target | None) -> str:
    if target is None:
        return ""
    return f"{target.sign} {figure.unit.format(target.limit)}: {'met' if target.admits(figure.value) else 'MISSED'}"
