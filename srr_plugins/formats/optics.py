"""From the settings that instruments record to the optics of a channel."""

from typing import Any

_IMMERSIONS = {"oil": 1.518, "sil": 1.406, "gly": 1.47, "water": 1.333, "air": 1.0, "dry": 1.0}
_HALF_EMISSION_BAND = 30  # nm


def optics(**settings: Any) -> dict[str, Any]:
    """Return the settings that are stated. Instruments write 0, -1 or nothing for the others."""
    mode = settings.pop("mode", None)
    numbers = {key: round(float(value), 4) for key, value in settings.items() if value}
    return {key: n for key, n in numbers.items() if n > 0} | ({"mode": mode} if mode else {})


def refractive_index(immersion: str | None) -> float | None:
    """Return the usual index of the immersion medium that a text names."""
    return next((n for name, n in _IMMERSIONS.items() if name in (immersion or "").lower()), None)


def emission(start: float, stop: float) -> float:
    """Return the likely emission wavelength, given a detector's band in nm.

    A dye peaks near the start of a long-pass band. Its middle would give too wide a PSF.
    """
    return start + min((stop - start) / 2, _HALF_EMISSION_BAND)
