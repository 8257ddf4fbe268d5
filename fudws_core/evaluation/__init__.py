"""How good a model is, in the figures that clinicians use."""

from fudws_core.evaluation.figures import Evaluation, LabelFigures
from fudws_core.evaluation.overlap import Overlap

# One for each task.
AnyEvaluation = Evaluation | LabelFigures | Overlap
