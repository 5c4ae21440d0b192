"""The steps, in the order in which they are taken."""

from bigpca.steps.centre import Centre
from bigpca.steps.clip import Clip
from bigpca.steps.columns import SelectColumns
from bigpca.steps.fill_from_model import FillFromModel
from bigpca.steps.log1p import Log1p
from bigpca.steps.min_nonzero import MinNonzero
from bigpca.steps.missing import HandleMissing
from bigpca.steps.nodata import MarkNodata
from bigpca.steps.normalize import NormalizeL2, NormalizeTotal
from bigpca.steps.remove import Remove
from bigpca.steps.select_rows import SelectRows
from bigpca.steps.standardize import Standardize
from bigpca.steps.step import RowStep, ScalingStep
from bigpca.steps.top_variable import TopVariable
from bigpca.steps.weights import WeighFeatures

ROW_STEPS: list[type[RowStep]] = [
    SelectRows,
    MarkNodata,
    MinNonzero,
    NormalizeTotal,
    NormalizeL2,
    SelectColumns,
    Log1p,  # it works on each value alone, so it may as well wait until there are fewer
    FillFromModel,
    HandleMissing,
    TopVariable,  # it comes after the gaps so that it can share their pass with the next two
    Remove,
    Clip,
]

SCALING_STEPS: list[type[ScalingStep]] = [Centre, Standardize, WeighFeatures]
