"""The steps, in the order in which they are taken."""

from bigpca.steps.centre import Centre
from bigpca.steps.columns import SelectColumns
from bigpca.steps.log1p import Log1p
from bigpca.steps.missing import HandleMissing
from bigpca.steps.nodata import MarkNodata
from bigpca.steps.normalize import NormalizeL2, NormalizeTotal
from bigpca.steps.standardize import Standardize
from bigpca.steps.step import RowStep, ScalingStep
from bigpca.steps.weights import WeighFeatures

ROW_STEPS: list[type[RowStep]] = [
    MarkNodata,
    NormalizeTotal,
    NormalizeL2,
    SelectColumns,
    Log1p,  # it works on each value alone, so it may as well wait until there are fewer
    HandleMissing,
]

SCALING_STEPS: list[type[ScalingStep]] = [Centre, Standardize, WeighFeatures]
