"""The kinds of target, and how each is judged from measured results."""

from dataclasses import dataclass

from .measure import Result

Results = dict[str, Result]
FIGURES = {
    "seconds": "time",
    "peak_bytes": "peak memory",
    "error": "eigenvalue error",
    "read_share": "bytes read over input size",
    "disk_share": "bytes from disk over input size",
    "scratch_share": "scratch bytes over input size",
    "limits_share": "share of time in control limits",
}


@dataclass(frozen=True)
class Verdict:
    target: str
    measured: str
    met: bool | None  # None: there is no target, or these results do not settle it


@dataclass(frozen=True)
class Faster:
    """`subject` is at least `times` as fast as the fastest of `others`."""

    others: tuple[str, ...]
    times: float
    subject: str = "bigpca"

    def judge(self, results: Results) -> Verdict | None:
        target = f"{self.subject} at least {self.times:g}× as fast as {' and '.join(self.others)}"
        timed = {name: result.seconds for name, result in results.items() if result.seconds}
        if not (_finished(results, self.subject) and timed.keys() >= set(self.others)):
            return _unmeasured(target, results, self.subject, *self.others)
        best = min(self.others, key=timed.__getitem__)
        ratio = timed[best] / timed[self.subject]
        if _finished(results, best):
            return Verdict(target, f"{ratio:.2f}×", ratio >= self.times)
        return Verdict(target, f"> {ratio:.2f}×", True if ratio >= self.times else None)


@dataclass(frozen=True)
class Within:
    """`subject` has at most `times` the largest figure of `others`; None only shows the ratio."""

    others: tuple[str, ...]
    times: float | None
    subject: str = "bigpca"
    field: str = "seconds"

    def judge(self, results: Results) -> Verdict | None:
        limit = f"at most {self.times:.3g}×" if self.times else "over"
        larger = "the larger of " if len(self.others) > 1 else ""
        target = f"{self.subject}: {FIGURES[self.field]} {limit} {larger}"
        target += " and ".join(self.others)
        if not _finished(results, self.subject, *self.others):
            return _unmeasured(target, results, self.subject, *self.others)
        theirs = max(getattr(results[name], self.field) for name in self.others)
        ratio = getattr(results[self.subject], self.field) / theirs
        return Verdict(target, f"{ratio:.3g}×", ratio <= self.times if self.times else None)


@dataclass(frozen=True)
class Adds:
    """`subject` takes less than `seconds` longer than `other`."""

    other: str
    seconds: float
    subject: str = "bigpca"

    def judge(self, results: Results) -> Verdict | None:
        target = f"{self.subject} adds under {self.seconds:g} s to {self.other}"
        if not _finished(results, self.subject, self.other):
            return _unmeasured(target, results, self.subject, self.other)
        added = results[self.subject].seconds - results[self.other].seconds
        return Verdict(target, f"{added:.2f} s", added < self.seconds)


@dataclass(frozen=True)
class Under:
    """One field of `subject`'s result is at most `limit`."""

    field: str
    limit: float
    subject: str = "bigpca"

    def judge(self, results: Results) -> Verdict | None:
        target = f"{self.subject}: {FIGURES[self.field]} at most {self._shown(self.limit)}"
        if not _finished(results, self.subject):
            return _unmeasured(target, results, self.subject)
        value = getattr(results[self.subject], self.field)
        if value is None:
            return Verdict(target, "not measured", None)
        return Verdict(target, self._shown(value), value <= self.limit)

    def _shown(self, value: float) -> str:
        return f"{value / 1e6:,.0f} MB" if self.field == "peak_bytes" else f"{value:.3g}"


Target = Faster | Within | Adds | Under


def _finished(results: Results, *names: str) -> bool:
    return all(name in results and results[name].status == "ok" for name in names)


def _unmeasured(target: str, results: Results, subject: str, *others: str) -> Verdict | None:
    """Who did not finish, and why; None if one of them was not asked to run."""
    if not results.keys() >= {subject, *others}:
        return None
    name = next(name for name in (subject, *others) if not _finished(results, name))
    measured = f"{name} {results[name].status}: {results[name].note}".rstrip(": ")
    is_missed = results[subject].status in ("failed", "timeout")
    return Verdict(target, measured, False if is_missed else None)
