"""The report's figures, drawn without what rests on too few subjects, as addresses that hold the image itself."""

import base64
import io
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from skgrowth import inference, plots
from skgrowth._utils.typing import Floats
from skgrowth.families import LatentProcess
from skgrowth.inference._clusters import cluster_effects, has_cluster_effects
from skgrowth.inference._survival import event_of
from skgrowth.model_selection import ClassEnumerator, SpecificationSearch
from skgrowth.plots._comparison import panel_title
from skgrowth.plots._curves import axis_labels, own_shares
from skgrowth.plots._disclosure import Disclosure, blanked, rounded_inwards, too_few
from skgrowth.plots._residuals import residual_means
from skgrowth.plots._style import Display
from skgrowth.plots._survival import event_curves
from skgrowth.plots._trajectories import is_adjusted, observed_means
from skgrowth.report._analysis import Analysis
from skgrowth.report._later_analyses import Later

_SVG = {"svg.fonttype": "none", "svg.hashsalt": "skgrowth"}  # text stays text, and the same figure is the same bytes


@dataclass(frozen=True)
class Displays:
    analysis: Analysis
    selector: ClassEnumerator | SpecificationSearch
    compared: list[tuple[str, Disclosure]]  # every fit, under the name of its model
    later: list[Later]
    max_subjects: int
    xlabel: str | None
    ylabel: str | None

    def images(self) -> dict[str, dict[str, str]]:
        """Each figure's images, by their titles. They are in matplotlib's default style, and none is left open."""
        from matplotlib import pyplot

        images: dict[str, dict[str, str]] = {}
        with pyplot.ioff(), pyplot.style.context(["default", _SVG]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser sets the text, in its own fonts
            for name, title, display in self._draw():
                pyplot.close(display.figure_)
                image = io.BytesIO()
                display.figure_.savefig(image, format="svg", metadata={"Date": None})
                encoded = base64.b64encode(image.getvalue()).decode("ascii")
                images.setdefault(name, {})[title] = f"data:image/svg+xml;base64,{encoded}"
        return images

    def _draw(self) -> Iterator[tuple[str, str, Display]]:
        """One display at a time, with its figure's name and, if there are several outcomes, its outcome's."""
        fit = self.analysis.fit
        for process in fit.model.repeated:
            title = process.name if len(fit.model.repeated) > 1 else ""
            # A lone outcome goes unnamed, as other models may call it by another name.
            for name, display in self._draw_outcome(title or None):
                yield name, title, display
        if "event" in fit.model.roles.endpoints:
            yield "survival", "", self._survival()
        if has_cluster_effects(fit):
            yield from self._clusters()
        if isinstance(self.selector, SpecificationSearch):
            yield "stability", "", self._stability(self.selector)
        elif len(self.selector.results_) > 1:
            yield "criteria", "", plots.CriteriaDisplay.from_estimator(self.selector)
        if fit.n_classes > 1:
            yield "posteriors", "", plots.PosteriorDisplay.from_estimator(fit, self.analysis.X)
            yield "starts", "", plots.StartsDisplay.from_estimator(fit)
        for each in self.later:
            if each.shown is not None:
                yield each.key, "", plots.ForestDisplay.from_result(each.shown)

    def _draw_outcome(self, outcome: str | None) -> Iterator[tuple[str, Display]]:
        fit, X, disclosure = self.analysis.fit, self.analysis.X, self.analysis.disclosure
        labels: dict[str, Any] = axis_labels(fit, outcome, self.xlabel, self.ylabel)
        means = residual_means(fit, X, outcome)
        means = means[~too_few(means["n_subjects"], disclosure.fewest)]

        named = len({name for name, _ in self.compared}) > 1
        models = plots.ComparisonDisplay(
            curves=[each.curves(outcome) for _, each in self.compared],
            shares=[own_shares(each.fit, outcome) for _, each in self.compared],
            titles=[panel_title(name if named else "", each.fit) for name, each in self.compared],
            **labels,
        )
        yield "models", models.plot()

        curves = plots.TrajectoryDisplay(
            curves=disclosure.curves(outcome, self.analysis.errors, self.analysis.alpha),
            shares=own_shares(fit, outcome),
            observed=observed_means(fit, means, outcome),
            adjusted=is_adjusted(fit),
            alpha=self.analysis.alpha,
            **labels,
        )
        yield "curves", curves.plot()

        if self.max_subjects:
            yield "residuals", plots.ResidualDisplay.from_estimator(fit, X, outcome=outcome, xlabel=self.xlabel)
        else:
            points = pd.DataFrame(columns=["class", "time", "standardised"], dtype=float)
            residuals = plots.ResidualDisplay(
                points=points,
                summary=means,
                shares=curves.shares,
                xlabel=curves.xlabel,
                names=list(fit.classes(outcome)),
            )
            yield "residuals", residuals.plot()

        yield (
            "subjects",
            plots.SubjectsDisplay.from_estimator(fit, X, outcome=outcome, max_subjects=self.max_subjects, **labels),
        )
        if isinstance(fit.model.process(outcome).family, LatentProcess):
            yield "link", self._link(outcome, labels["ylabel"])

    def _clusters(self) -> Iterator[tuple[str, str, Display]]:
        """A cluster may be a person, such as a therapist, and the effect of a small one is its subjects' own."""
        analysis = self.analysis
        effects = cluster_effects(analysis.fit, analysis.X, alpha=analysis.alpha)
        effects = effects[~too_few(effects["n_subjects"], analysis.disclosure.fewest)]
        if len(effects):
            yield "clusters", "", plots.ClusterEffectsDisplay(effects=effects, labels=bool(self.max_subjects)).plot()

    def _stability(self, search: SpecificationSearch) -> plots.StabilityDisplay:
        fit, stability = self.analysis.fit, search.stability_
        curves = stability.curves
        return plots.StabilityDisplay(
            fits=search.results_,
            curves=curves.assign(
                mean=curves["mean"].mask(too_few(curves["n_subjects"], self.analysis.disclosure.fewest))
            ),
            recurrence=stability.classes["recurrence"],
            **axis_labels(fit, fit.model.repeated[0].name, self.xlabel, self.ylabel),
        ).plot()

    def _link(self, outcome: str | None, label: str) -> plots.LinkDisplay:
        """The link runs from the lowest value to the highest, and each of those may be one subject's."""
        analysis = self.analysis
        grid = None
        if analysis.disclosure.fewest:
            values = analysis.panel.y[analysis.seen, analysis.fit.model.process(outcome).waves]
            ends = _common_range(values, analysis.disclosure.fewest)
            first, last = rounded_inwards(ends, np.ptp(ends))
            grid = np.linspace(first, last, 101)
        link = inference.link_function(
            analysis.fit, grid, outcome=outcome, errors=analysis.errors, alpha=analysis.alpha
        )
        return plots.LinkDisplay(link=link, alpha=analysis.alpha, xlabel=label).plot()

    def _survival(self) -> plots.SurvivalDisplay:
        """Each of Kaplan and Meier's steps is a subject's time, and so is the end of follow-up."""
        fit, errors, alpha = self.analysis.fit, self.analysis.errors, self.analysis.alpha
        if self.max_subjects:
            return plots.SurvivalDisplay.from_estimator(fit, self.analysis.X, errors=errors, alpha=alpha)
        event = event_of(fit)
        end = rounded_inwards(np.array([0, event.last_time]), event.last_time)[1]
        times = np.linspace(0, end, 201)
        curves = event_curves(fit, times, errors=errors, alpha=alpha)
        return plots.SurvivalDisplay(
            curves=blanked(curves, self.analysis.disclosure.hidden_survival(curves)),
            shares=fit.solution.sample_shares,
            alpha=alpha,
            xlabel=event.endpoint.labels[0],
        ).plot()


def _common_range(values: Floats, n_subjects: int) -> Floats:
    """From the value that so many rows reach or fall below, to the one that as many reach or exceed."""
    lowest = np.sort(np.fmin.reduce(values, axis=1))
    highest = -np.sort(-np.fmax.reduce(values, axis=1))
    rank = min(n_subjects, np.isfinite(lowest).sum()) - 1
    return np.sort([lowest[rank], highest[rank]])
