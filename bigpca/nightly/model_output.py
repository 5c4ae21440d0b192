"""A nightly model as an output: published together with its past and its hold."""

from collections.abc import Sequence

from bigpca.filesystem import Location
from bigpca.nightly.held_rows import HeldRows
from bigpca.nightly.hold_file import Watch, encode_hold, load_watch, save_watch
from bigpca.results import undo
from bigpca.results.arrays import to_json
from bigpca.results.format import METADATA, NightlyDocument, Node, Root, UndoPoint
from bigpca.results.result import Result
from bigpca.results.transaction import OutputTransaction, beside

GROUP_NODE = Node(zarr_format=3, node_type="group", attributes={})


class ModelOutput(OutputTransaction):
    """Call `keep` before each publishing but the first."""

    def __init__(self, location: Location) -> None:
        super().__init__(location)
        self.watch = Watch()
        self._points: Sequence[UndoPoint] = ()
        self._nodes: dict[str, Node] = {}

    @property
    def stored(self) -> Result:
        assert self.existing is not None
        return Result(self.location, self.existing)

    @property
    def rollback_marker(self) -> Location:
        """There from before a rollback is decided until it has ended."""
        return beside(self.location, "rollback")

    def load_watch(self) -> None:
        self.watch = load_watch(self.stored)

    def record(self, watch: Watch) -> None:
        """Beside the model, which stays as it is."""
        save_watch(self.stored, watch)
        self.watch = watch

    def keep(
        self, points: Sequence[UndoPoint], nodes: dict[str, Node], held: HeldRows | None
    ) -> None:
        """`nodes` are the points' arrays, which have been staged."""
        self._points, self._nodes = points, nodes
        self.watch = self.watch._replace(held=held)

    def publish(self, root: Root) -> None:
        held, events = self.watch
        root["attributes"]["nightly"] = NightlyDocument(
            undo=list(self._points), hold=encode_hold(held) if held else None, events=list(events)
        )
        if self._nodes:
            (self.stage / undo.GROUP / METADATA).write(to_json(GROUP_NODE))
            root["consolidated_metadata"]["metadata"] |= {undo.GROUP: GROUP_NODE, **self._nodes}
        super().publish(root)
        beside(self.location, "held").delete_file()
