"""How far to step along each unconstrained parameter, to measure the curvature by differences."""

import numpy as np

from skgrowth._model.components.shapes import SHAPE
from skgrowth._model.parameters.parameterization import Parameterization
from skgrowth._utils.typing import Floats

# On individual times a knot passes a corner at every visit, and a short step would measure the nearest corner.
ROUGH_STEP = 0.03  # of the span of the times
# If subjects have their own knots, every node of the quadrature has such corners, and Psi moves the nodes too.
ROUGH_ERRORS = 2.0  # standard errors, as they would be if the knots were known


def difference_steps(
    parameterization: Parameterization, jacobian: Floats, information: Floats, total: float
) -> tuple[Floats, list[int]]:
    """The steps, and which of them are long. `information` is each parameter's, per unit of the `total` weight."""
    model, steps = parameterization.model, 1e-4 / np.sqrt(1 + information)
    knots = [p for p in parameterization.of_kind(SHAPE) if p.curved and p.auxiliary]
    if any(p.slot in model.own_shapes.values() for p in knots):
        moves = model.layout.cells(jacobian.T.reshape(len(steps), parameterization.n_classes, -1)) != 0
        slots = [*range(model.layout.size)[model.layout.psi], *(p.slot for p in knots)]
        rough = np.flatnonzero(moves[..., slots].any(axis=(1, 2))).tolist()
        steps[rough] = ROUGH_ERRORS / np.sqrt(total * (1 + information[rough]))
        return steps, rough
    rough = [
        parameterization.input_index[p.key] for p in knots if p.fixed is None and p.auxiliary and not p.auxiliary.kinks
    ]
    steps[rough] = np.minimum(ROUGH_STEP / np.abs(jacobian[:, rough]).max(axis=0), 0.2)
    return steps, rough
