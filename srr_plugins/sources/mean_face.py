"""The data source that lends the average face (the thesis's section 3.3)."""

from dataclasses import dataclass

from srr_core import DataSource, Loan, Observation
from srr_plugins.priors.face.search import Search


@dataclass(frozen=True)
class MeanFace(Search, DataSource):
    """The average face, laid on each face. An estimate, and no evidence of who someone is."""

    name = "mean-face"

    def lend(self, observation: Observation) -> Loan:
        """Return the mean texture in each face's shape, under that face's light."""
        from srr_plugins.priors.face.canvas import Canvas
        from srr_plugins.priors.face.synthesis import coverage
        from srr_plugins.priors.face.texture import relit_mean

        canvas = Canvas(observation.grid)
        extras, notices = self.search(
            observation,
            lambda fit, _: canvas.paint(fit.operator.view, relit_mean(fit), coverage(fit)),
        )
        return Loan(canvas.image, canvas.trust, extras, notices)
