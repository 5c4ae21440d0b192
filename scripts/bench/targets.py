"""The project's speed, memory and accuracy targets, judged from measured results."""

from collections.abc import Iterator
from dataclasses import dataclass

from .measure import Result

Results = dict[str, Result]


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
    floor_excuses: bool = False  # where the floor rules that out, 1.25× the floor will do

    def judge(self, results: Results) -> Iterator[Verdict]:
        timed = {name: result.seconds for name, result in results.items() if result.seconds}
        rivals = [name for name in self.others if name in timed]
        if not rivals or not _finished(results, self.subject):
            return
        best = min(rivals, key=timed.__getitem__)
        ratio, bound = timed[best] / timed[self.subject], not _finished(results, best)
        target = f"{self.subject} at least {self.times:g}× as fast as {' and '.join(rivals)}"
        met = True if ratio >= self.times else None if bound else False
        if self.floor_excuses and self.times * timed.get("floor", 0) > timed[best]:
            target += ", or at most 1.25× floor, which rules that out"
            met = met or timed[self.subject] <= 1.25 * timed["floor"]
        yield Verdict(target, f"{'> ' * bound}{ratio:.2f}× as fast as {best}", met)


@dataclass(frozen=True)
class Within:
    """`subject` has at most `times` the figure of `other`; with None, the ratio is only shown."""

    other: str
    times: float | None
    subject: str = "bigpca"
    field: str = "seconds"

    def judge(self, results: Results) -> Iterator[Verdict]:
        if _finished(results, self.subject) and _finished(results, self.other):
            ours, theirs = (getattr(results[n], self.field) for n in (self.subject, self.other))
            ratio = ours / theirs
            limit = f"at most {self.times:g}×" if self.times else "beside"
            met = ratio <= self.times if self.times else None
            yield Verdict(f"{self.subject} {self.field} {limit} {self.other}", f"{ratio:.3g}×", met)


@dataclass(frozen=True)
class Under:
    """One field of `subject`'s result stays under `limit`."""

    field: str
    limit: float
    subject: str = "bigpca"

    def judge(self, results: Results) -> Iterator[Verdict]:
        if _finished(results, self.subject):
            value = getattr(results[self.subject], self.field)
            if value is not None:
                target = f"{self.subject} {self.field} under {self.limit:g}"
                yield Verdict(target, f"{value:.3g}", value <= self.limit)


Target = Faster | Within | Under


def _finished(results: Results, name: str) -> bool:
    return name in results and results[name].status == "ok"
