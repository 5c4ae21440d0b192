"""The report as one self-contained HTML page."""

from importlib.resources import files

from bigpca.errors import require
from bigpca.options import DEFAULTS
from bigpca.options.spelling import flag
from bigpca.reporting import model_figures, row_figures
from bigpca.reporting.data import ReportData
from bigpca.reporting.feature_kinds.registry import feature_kind, loadings
from bigpca.reporting.row_kinds.registry import row_kinds
from bigpca.reporting.steps import steps_taken
from bigpca.reporting.worst import worst_rows
from bigpca.summaries import ModelSummary, WatchSummary

MARK = '<meta name="generator" content="bigpca report">'


def _number(value: float | None) -> str:
    """To four digits, but with no exponent for the thousands and millions."""
    if value is None:
        return "–"
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:.4g}"


def _about_rows(data: ReportData) -> dict[str, object]:
    densities, kinds = row_figures.Densities(data), row_kinds(data)
    data.summarise(densities, *kinds)
    rows, lacking = worst_rows(data)  # after the passes, which then have the room that it takes
    errors = [figure.svg() for kind in kinds if (figure := kind.errors())]
    return {
        "left_out": data.result.n_rows - int(densities.of_errors.counts.sum()),
        "kinds": [(kind, kind.scores().svg()) for kind in kinds],
        "scores": row_figures.scores(densities).svg(),
        "errors": errors or [row_figures.error_along_rows(data).svg()],
        "against": row_figures.error_against_t2(densities).svg(),
        "worst": rows,
        "lacking": lacking,
        "contributions": row_figures.contributions(rows).svg() if rows and not lacking else None,
    }


def render_page(
    data: ReportData, of_model: ModelSummary, watch: WatchSummary
) -> tuple[str, list[str]]:
    """The page, and remarks on what it lacks."""
    jinja2, result, fitted = require("jinja2", "report"), data.result, data.fitted
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "count": "{:,}".format,
        "number": _number,
        "percent": "{:.1%}".format,
        "fine_percent": "{:.2%}".format,
    }
    defaults = DEFAULTS.settings()
    template = files("bigpca.reporting").joinpath("page.html").read_text(encoding="utf-8")
    rows = _about_rows(data) if data.has_rows else {}
    features = feature_kind(fitted)
    page = environment.from_string(template).render(
        mark=MARK,
        name=result.location.name,
        facts={**of_model, **result.attrs["summary"]},
        provenance=result.attrs["provenance"],
        settings={flag(n): v for n, v in fitted.options.settings().items() if v != defaults.get(n)},
        limits=fitted.limits,
        fitted_rows=fitted.model.count,
        hold=watch["hold"],
        events=watch["events"],
        history=fitted.history_entries(),
        spectrum=model_figures.spectrum(fitted).svg(),
        features=features,
        loadings=loadings(features).svg(),
        steps=steps_taken(fitted),
        changes_values=fitted.preprocessing.changes_values,
        drift=model_figures.drift(fitted).svg() if len(fitted.history) > 1 else None,
        rows=rows,
    )
    return page, [str(rows["lacking"])] if rows.get("lacking") else []
