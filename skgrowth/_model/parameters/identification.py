"""Find the parameters that the data cannot determine.

A direction is unidentified when it changes no mean or covariance at any subject's observed visits: it is a null vector
of a Gram matrix. Where the moments are linear in the parameters, one such matrix serves every solution. Elsewhere it is
the expected information, near the solution.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag
from scipy.special import softmax

from skgrowth._data.panel import Panel
from skgrowth._model.components.membership import MEMBERSHIP
from skgrowth._model.components.random_effects import FACTOR_VARIANCES, CovarianceMatrix
from skgrowth._model.design_matrix import columns_at_visits
from skgrowth._model.likelihood.packed import PackedPanel
from skgrowth._model.likelihood.quadrature import COARSE
from skgrowth._model.model import Model
from skgrowth._model.parameters.parameterization import Parameterization
from skgrowth._model.parameters.span import Span
from skgrowth._utils.typing import Floats, Integers


@dataclass(frozen=True)
class Identification:
    n_parameters: int  # unconstrained parameters, less one for each direction that is not identified
    unidentified: tuple[str, ...]  # labels


def gram_matrix(model: Model, panel: Panel) -> Floats:
    """Over one class's internal parameters, for a model that is `filtered`."""
    layout, q = model.layout, model.layout.n_random
    changes = layout.psi_matrices(np.eye(layout.size)[layout.psi])  # what one unit of each element does to Psi
    total = np.zeros((layout.size, layout.size))
    if not model.roles.given:  # each pattern of gaps needs to be seen only once
        patterns = np.column_stack(list(panel.pattern_words()))
        panel = panel.take(np.append(True, (patterns[1:] != patterns[:-1]).any(axis=1)))
    for part in panel.parts(max(1, 2**21 * len(panel) // (len(panel.visits) * layout.n_columns**2))):
        n, seen = len(part), part.observations
        X = columns_at_visits(model, model.processes[0], seen)
        growth, membership = (
            model.scaling.growth.with_constant(part.growth),
            model.scaling.membership.with_constant(part.membership),
        )
        products = seen.subject_sums(X[:, :, None] * X[:, None, :])
        pairs = (growth[:, :, None] * growth[:, None, :]).reshape(n, -1).T @ products.reshape(n, -1)
        means = pairs.reshape(*growth.shape[1:] * 2, *products.shape[1:]).transpose(0, 2, 1, 3)
        ZZ = products[:, :q, :q].reshape(n, -1)
        psi = np.einsum("aij,jkli,bkl->ab", changes, (ZZ.T @ ZZ).reshape(q, q, q, q), changes)
        variance, n_variances = layout.residual_of[seen.wave], len(layout.residual_waves)
        rows, columns = layout.triangle
        shares = X[:, rows] * X[:, columns] * (1 + (rows != columns))  # of each element in an observation's variance
        cross = np.reshape([np.bincount(variance, each, n_variances) for each in shares.T], (-1, n_variances))
        total[layout.logits, layout.logits] += membership.T @ membership
        total[layout.means, layout.means] += means.reshape(means.shape[0] * means.shape[1], -1)
        total[layout.psi, layout.psi] += psi
        total[layout.psi, layout.residuals] += cross
        total[layout.residuals, layout.psi] += cross.T
        total[layout.residuals, layout.residuals] += np.diag(np.bincount(variance, None, n_variances))
    return total


def local_gram(parameterization: Parameterization, internal: Floats, panel: Panel) -> Floats:
    """(classes, parameters, parameters).

    Variances are raised, lest one near zero swamp the rest; and rates and probabilities are moved away from zero.
    """
    model, layout, raised = parameterization.model, parameterization.model.layout, internal.copy()
    cells, identity = layout.cells(raised), np.eye(layout.n_random)[layout.triangle]
    for matrix in model.find(CovarianceMatrix):
        cells[:, matrix.slots] += 0.2 * identity
    cells[:, layout.residuals] = np.abs(cells[:, layout.residuals]) + 0.2
    if not model.gaussian.all():
        cells[:, layout.means], cells[:, layout.psi] = cells[:, layout.means].clip(-0.3, 0.3), identity
    for template in (each for component in model.components for each in component.templates):
        if template.auxiliary and (template.kind.identified_alike or not template.kind.nonlinear):
            cells[:, template.slot] = template.auxiliary.start
    raised = parameterization.internal(parameterization.unconstrained(raised[None])[0])
    witnesses = panel.take(_witnesses(panel)) if model.plan.dense and model.has_moments else panel
    known = None if witnesses.known is None else np.minimum(witnesses.known, 0)  # each class is looked at alone
    packed = PackedPanel(
        model, replace(witnesses, known=known).unweighted(), by_subject=model.plan.joint_term is not None
    )
    likelihood = packed.at_level(COARSE).likelihood(1)
    grams = np.nan_to_num([likelihood.evaluate(row[None], True)[2] for row in raised])
    membership = _membership(model, panel)
    grams[:, layout.logits, layout.logits] = membership.T @ membership / len(panel)
    return grams


def _membership(model: Model, panel: Panel) -> Floats:
    """The standardised membership covariates. A cluster's effect is given values that no other covariate explains."""
    columns = model.scaling.membership.with_constant(panel.membership)
    columns[:, 1 + panel.membership.shape[1] :] = np.sqrt(2) * np.cos(np.arange(len(panel)))[:, None]
    return columns


def _witnesses(panel: Panel, count: int = 200) -> Integers:
    """Rows that show, in each group, every pair of waves and each covariate's extremes; and some more."""
    rows = [np.linspace(0, len(panel) - 1, min(count, len(panel))).astype(np.intp)]
    for members in panel.rows_by_group():
        seen, growth = panel.observed[members], panel.growth[members]
        rows += [members[(seen & wave[:, None]).argmax(axis=0)] for wave in seen.T]
        varying = np.where(seen[:, :, None], panel.varying[members], np.nan).reshape(len(members), -1)
        for values in (growth, varying):
            rows += [members[np.nan_to_num(sign * values, nan=-np.inf).argmax(axis=0)] for sign in (1, -1)]
        rows.append(members[np.linspace(0, len(members) - 1, 10 + 2 * growth.shape[1]).astype(np.intp)])
    return np.unique(np.concatenate(rows))


def identify(parameterization: Parameterization, gram: Floats) -> Identification:
    """`gram` is one matrix for all classes, or one for each."""
    specification = parameterization.specification
    extra = -parameterization.n_redundant
    if specification.proportional:  # count one matrix, and a scale for every class but one
        with_psi = {k for p in parameterization.of_kind(FACTOR_VARIANCES) if p.fixed != 0 for k in p.classes}
        extra += max(len(with_psi) - 1, 0)
        shared = replace(specification, class_specific=specification.class_specific - {"factor_scale"})
        parameterization = Parameterization(parameterization.model, shared)
    spans = parameterization.linear, parameterization.curved
    axes = np.hstack([span.axes for span in spans]).reshape(parameterization.n_classes, gram.shape[-1], -1)
    information = (axes.swapaxes(1, 2) @ gram @ axes).sum(axis=0)
    # The two spans are scaled apart, since Psi's entries grow with the square of the number of visits.
    blocks = np.split(np.abs(np.diag(information)), [len(parameterization.linear.free)])
    scale = np.sqrt(np.concatenate([np.full(len(block), block.max(initial=1e-300)) for block in blocks]))
    n_null, labels = _null_space(spans, information / np.outer(scale, scale), 1e-12, scale)
    return Identification(extra + len(information) - n_null, tuple(labels))


def runaway(parameterization: Parameterization, internal: Floats, packed: PackedPanel) -> list[str]:
    """Parameters that have run off towards infinity, as a probability or a rate tends to zero."""
    labels = _separated(parameterization, internal, packed.panel)
    if not parameterization.model.plan.purely_gaussian:
        likelihood = packed.likelihood(parameterization.n_classes, packed.n_threads)
        information = np.nan_to_num(np.asarray(likelihood.evaluate(internal, True)[2]))
        spans = [parameterization.linear]
        one_sided = [p for p in parameterization.parameters if p.kind.may_diverge and p.fixed is None]
        if one_sided:
            spans.append(Span(one_sided, parameterization.n_cells, np.zeros(parameterization.model.layout.size)))
        axes = np.hstack([span.axes for span in spans])
        information = axes.T @ information @ axes * max(packed.panel.weights.sum(), len(packed.panel))
        labels += _null_space(spans, information, 1e-3, np.ones(len(information)))[1]
    return list(dict.fromkeys(labels))


def _separated(parameterization: Parameterization, internal: Floats, panel: Panel) -> list[str]:
    """Those of membership: covariates separate the classes or, in a dual model, a pair of classes is empty."""
    model, K = parameterization.model, parameterization.n_classes
    if not (panel.membership.shape[1] or parameterization.specification.sides) or K == 1:
        return []
    x = _membership(model, panel)
    prior = softmax(x @ internal[:, model.layout.logits].T, axis=1)
    weighted = (prior[:, :, None] * x[:, None, :]).reshape(len(x), -1)
    information = block_diag(*(x.T * prior[:, k] @ x for k in range(K))) - weighted.T @ weighted
    span = Span(parameterization.of_kind(MEMBERSHIP), parameterization.n_cells, np.zeros(model.layout.size))
    axes = span.axes.reshape(K, internal.shape[1], -1)[:, model.layout.logits].reshape(len(information), -1)
    # A thousandth of one subject's information: a standard error of over 30 on a standardised logit.
    return _null_space([span], axes.T @ information @ axes, 1e-3, np.ones(len(span.free)))[1]


def _null_space(spans: Sequence[Span], information: Floats, threshold: float, scale: Floats) -> tuple[int, list[str]]:
    """The dimension of the null space, and the labels of the parameters that move along it.

    The information is in the spans' coordinates times `scale`.
    """
    spectrum, vectors = np.linalg.eigh(information)
    null = vectors[:, spectrum < threshold]
    if not null.size:
        return 0, []
    gradients = block_diag(*(span.gradients @ span.axes for span in spans)) / scale
    reach = np.linalg.norm(gradients @ null, axis=1) / np.linalg.norm(gradients, axis=1)
    free = [parameter for span in spans for parameter in span.free]
    return null.shape[1], [p.label for p, moves in zip(free, reach > 1e-4, strict=True) if moves]
