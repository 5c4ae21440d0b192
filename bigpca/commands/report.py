"""report: one self-contained HTML page about a result."""

from collections.abc import Iterator
from contextlib import contextmanager

from bigpca.commands import summary
from bigpca.commands.call import Call
from bigpca.nightly.hold_file import load_watch
from bigpca.options import Options
from bigpca.reporting.data import ReportData
from bigpca.reporting.page import MARK, render_page
from bigpca.results.files import staged_file
from bigpca.results.overlap import location_of, refuse_overlap
from bigpca.results.result import open_store
from bigpca.summaries import ReportSummary
from bigpca.types import PathLike


@contextmanager
def open_report_data(call: Call, source: PathLike, options: Options) -> Iterator[ReportData]:
    stored = open_store(source, options)
    with call.executor(options) as executor:
        yield ReportData(stored, options, executor)


def report(source: PathLike, path: PathLike, options: Options) -> ReportSummary:
    call = Call.begin("report", options)
    with open_report_data(call, source, options) as data:
        output, of_model = location_of(path, options), summary.of_model(data.fitted)
        refuse_overlap(output, [data.result.location, options.data], options)
        with staged_file(output, options.overwrite, MARK.encode()) as file:
            page, noted = render_page(data, of_model, load_watch(data.result).summary())
            size = file.write_bytes(page.encode(errors="replace"))
            data.result.check_unreplaced()
    return {
        **of_model,
        "output": str(output),
        "bytes_written": size,
        **call.summary(None, noted),
        "passes": data.passes,
        "rows_read": data.passes * data.result.n_rows,
    }
