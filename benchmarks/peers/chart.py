"""The plot of quality against time."""

import matplotlib as mpl
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

_OURS = {"color": "#0b62b0", "marker": "o", "label": "napari-srr, at its defaults"}
_PEERS = {"color": "#a8500a", "marker": "s", "label": "Peers, tuned on these images"}
_PLACES = [(dx, dy) for dy in (0, 13, -13, 26, -26, 39, -39) for dx in (8, -8)]  # in points


def _label(axes, name, point, colour, taken):
    """Put a name at the nearest place where it covers none of the boxes in `taken`."""
    for dx, dy in _PLACES:
        text = axes.annotate(
            name, point, (dx, dy), textcoords="offset points", color=colour, va="center",
            ha="left" if dx > 0 else "right",
        )  # fmt: skip
        box = text.get_window_extent()
        if not box.count_overlaps(taken) and axes.bbox.count_contains(box.corners()) == 4:
            break
        if (dx, dy) != _PLACES[-1]:
            text.remove()
    if dy:
        line = {"arrowstyle": "-", "color": colour, "lw": 0.6, "shrinkA": 0}
        axes.annotate("", point, (dx, dy), textcoords="offset points", arrowprops=line)
    taken.append(box.padded(1))


def draw(points, path):
    """Write the plot of `points`, each a name, seconds, dB, and whether it is ours."""
    figure = Figure((8, 5.6))
    FigureCanvasAgg(figure)
    axes = figure.add_axes((0.09, 0.09, 0.89, 0.89), xscale="log")
    axes.set(xlabel="Wall seconds per output megapixel", ylabel="Mean PSNR, dB")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="0.92")
    axes.margins(0.07, 0.05)
    for ours, style in ((True, _OURS), (False, _PEERS)):
        chosen = [point for point in points if point[3] == ours]
        axes.plot([p[1] for p in chosen], [p[2] for p in chosen], linestyle="", **style)
    axes.legend(loc="lower right")
    figure.draw_without_rendering()
    taken = [Bbox([axes.transData.transform(point[1:3])] * 2).padded(5) for point in points]
    for name, seconds, score, ours in sorted(points, key=lambda point: -point[2]):
        _label(axes, name, (seconds, score), (_OURS if ours else _PEERS)["color"], taken)
    with mpl.rc_context({"svg.hashsalt": "peers"}):
        figure.savefig(path, metadata={"Date": None})
