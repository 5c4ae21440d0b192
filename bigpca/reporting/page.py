"""report: one self-contained HTML page about a result."""

from importlib.resources import files
from typing import Any

from bigpca.errors import require
from bigpca.jobs import summary
from bigpca.jobs.job import Job
from bigpca.jobs.summary import Summary
from bigpca.options import DEFAULTS, Options, flag
from bigpca.reporting import model_figures, row_figures
from bigpca.reporting.data import ReportData
from bigpca.reporting.loadings import loadings
from bigpca.reporting.worst import worst_rows
from bigpca.results.files import staged_file

MARK = '<meta name="generator" content="bigpca report">'


def report(source: Any, output: Any, options: Options) -> Summary:
    with Job("report", options) as job:
        subject, location = ReportData(job, source), job.locate(output)
        job.keep_apart(location, subject.result.location, options.data)
        with staged_file(location, options.overwrite, MARK.encode()) as path:
            size = path.write_bytes(_page(subject).encode(errors="replace"))
            subject.result.check_unreplaced()
    facts = {**summary.of_model(subject.fitted), "output": str(location), "bytes_written": size}
    read = {"passes": subject.passes, "rows_read": subject.passes * subject.result.n_rows}
    return {**job.finished(facts), **read}


def _about_rows(subject: ReportData) -> dict[str, Any]:
    rows, lacking = worst_rows(subject)
    subject.job.remarks += filter(None, [lacking])
    return {
        "scores": row_figures.scores(subject).svg(),
        "along": row_figures.error_along_rows(subject).svg(),
        "against": row_figures.error_against_t2(subject).svg(),
        "worst": rows,
        "lacking": lacking,
        "contributions": row_figures.contributions(rows).svg() if rows and not lacking else None,
    }


def _page(subject: ReportData) -> str:
    jinja2, result, fitted = require("jinja2", "report"), subject.result, subject.fitted
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "count": "{:,}".format,
        "number": lambda value: "–" if value is None else f"{value:.4g}",
        "percent": "{:.1%}".format,
        "fine_percent": "{:.2%}".format,
    }
    defaults = DEFAULTS.settings()
    template = files("bigpca.reporting").joinpath("page.html").read_text(encoding="utf-8")
    return environment.from_string(template).render(
        mark=MARK,
        name=result.location.name,
        facts={**summary.of_model(fitted), **result.attrs["summary"]},
        provenance=result.attrs["provenance"],
        settings={flag(n): v for n, v in fitted.settings.items() if v != defaults.get(n)},
        limits=fitted.limits,
        fitted_rows=fitted.model.count,
        history=fitted.history_entries(),
        spectrum=model_figures.spectrum(fitted).svg(),
        loadings=loadings(fitted).svg(),
        drift=model_figures.drift(fitted).svg() if len(fitted.history) > 1 else None,
        rows=_about_rows(subject) if subject.has_rows else None,
    )
