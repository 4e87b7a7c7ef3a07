"""The timing benchmark's figures as Markdown."""

from timing_cases import SIZES, TRAINED, components, specials


def _number(value):
    return f"{value:.{2 if value < 1 else 1 if value < 10 else 0}f}"


def cell(figures, clock):
    """Return "cold / warm" in seconds, or the one figure, or why there is none."""
    if clock not in figures:
        return figures.get("outcome", "")
    cold, *warm = figures[clock]
    text = f"{_number(cold)} / {_number(min(warm))}" if warm else _number(cold)
    return text + " (no match)" * figures.get("idle", False)


def _table(heads, rows):
    """Return a table of the rows that hold any figure."""
    rows = [row for row in rows if any(row[1:])]
    lines = [heads, ["---"] * len(heads), *rows] if rows else []
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _training(figures, clock):
    if clock not in figures:
        return cell(figures, clock), ""
    first, rest = figures[clock]
    return _number(first), _number(figures["steps"] / rest)


def report(known, interfaces, clock):
    """Return the tables for `known`, which maps (row, size, interface) to figures."""

    def cells(row, *sizes):
        return [
            cell(known.get((row, n, interface), {}), clock)
            for n in sizes
            for interface in interfaces
        ]

    others = [*((case.row, case.size) for case in specials()), ("First use", 256)]
    parts = [
        f"Seconds of {'CPU' if clock == 'cpu' else clock} time, cold / warm. "
        "A single figure is one cold run.",
        _table(
            ["At x2", *(f"{size}, {interface}" for size in SIZES for interface in interfaces)],
            [[case.row, *cells(case.row, *SIZES)] for case in components(SIZES[0])],
        ),
        _table(
            ["Input", *interfaces],
            [[f"{row} ({size} x {size})", *cells(row, size)] for row, size in others],
        ),
        _table(
            ["Training", "Seconds to the first step", "Steps per second"],
            [[row, *_training(known.get((row, 512, "training"), {}), clock)] for row in TRAINED],
        ),
        "\n".join(
            f"- {row}, {size}, {interface}, {figures['outcome']}: {figures['why']}"
            for (row, size, interface), figures in known.items()
            if "why" in figures
        ),
    ]
    return "\n\n".join(filter(None, parts))
