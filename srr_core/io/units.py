"""The units that files name, as micrometres and seconds."""

_PREFIXES = {
    ("p", "pico"): 1e-12,
    ("n", "nano"): 1e-9,
    ("µ", "\N{GREEK SMALL LETTER MU}", "u", "micro"): 1e-6,
    ("m", "milli"): 1e-3,
    ("c", "centi"): 1e-2,
    ("",): 1.0,
    ("k", "kilo"): 1e3,
}


def _prefixed(names: tuple[str, ...], size: float) -> dict[str, float]:
    return {
        prefix + name: float(f"{factor * size:.0e}")
        for prefixes, factor in _PREFIXES.items()
        for prefix in prefixes
        for name in names
    }


_MICROMETRES = _prefixed(("m", "meter", "meters", "metre", "metres"), 1e6)
_MICROMETRES |= {"micron": 1.0, "microns": 1.0, "å": 1e-4, "angstrom": 1e-4}
_MICROMETRES |= {"in": 25400.0, "inch": 25400.0, "inches": 25400.0}
_SECONDS = _prefixed(("s", "sec", "second", "seconds"), 1.0)
_SECONDS |= dict.fromkeys(("min", "minute", "minutes"), 60.0)
_SECONDS |= dict.fromkeys(("h", "hr", "hour", "hours"), 3600.0)
_SECONDS |= dict.fromkeys(("d", "day", "days"), 86400.0)


def micrometres(unit: object) -> float | None:
    """Return the length of a unit, or None for "pixel" and anything else that is no length.

    >>> micrometres("nanometer"), micrometres("pixel")
    (0.001, None)
    """
    # ImageJ writes µ as the six characters \u00B5.
    name = str(unit).strip().lower().replace(r"\u00b5", "µ").replace(r"\u00c5", "å")
    return _MICROMETRES.get(name)


def seconds(unit: object) -> float | None:
    """Return the duration of a unit, or None if it is no time."""
    return _SECONDS.get(str(unit).strip().lower().replace(r"\u00b5", "µ"))
