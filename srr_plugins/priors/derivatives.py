"""The thesis's smoothness filters: first and second derivatives at four orientations, and in z."""

from srr_core import Filter

FIRST = (
    Filter([[-1, 1]]),
    Filter([[-1], [1]]),
    Filter([[-1, 0], [0, 1]]),
    Filter([[0, -1], [1, 0]]),
)
SECOND = (
    Filter([[1, -2, 1]]),
    Filter([[1], [-2], [1]]),
    Filter([[1, 0, 0], [0, -2, 0], [0, 0, 1]]),
    Filter([[0, 0, 1], [0, -2, 0], [1, 0, 0]]),
)
AXIAL = Filter([[[-1]], [[1]]]), Filter([[[1]], [[-2]], [[1]]])
