"""Completing a result in its staging folder."""

from collections.abc import Mapping

from bigpca.filesystem import Location
from bigpca.pca.fitted import FittedModel
from bigpca.results.arrays import ArraySpec, Buffers, to_json
from bigpca.results.feature_format import encode_coordinates
from bigpca.results.format import METADATA, Node, Root, RootAttributes, stored_names
from bigpca.results.georeference import with_grid_mappings
from bigpca.results.model_format import encode_model
from bigpca.results.row_arrays import RowArrays, distinct_stored_names
from bigpca.summaries import Provenance


def stage_result(
    stage: Location,
    fitted: FittedModel,
    rows: RowArrays | None,
    summary: Mapping[str, object],
    provenance: Provenance,
) -> Root:
    """Write all but the rows' chunks, which a pass has written, and the root, which is returned."""
    if rows and rows.samples.sample_shape:
        fitted = with_grid_mappings(fitted, rows.grid_mappings)
    distinct_stored_names(fitted.features.schema)
    specs = {name: array.spec for name, array in rows.arrays.items()} if rows else {}
    model = encode_model(fitted, taken=specs)
    arrays = dict(model.arrays)
    coordinates = [*stored_names(model.attributes["features"]["coords"])]
    samples = None
    if rows:
        listed, sample_arrays = encode_coordinates(rows.samples.coords, taken={*specs, *arrays})
        arrays |= sample_arrays
        coordinates = [*rows.coordinate_names, *coordinates, *sample_arrays]
        samples = rows.document(listed)
    specs |= {name: ArraySpec.of(array) for name, array in arrays.items()}

    nodes = {name: spec.metadata() for name, spec in specs.items()}
    groups = [name.partition("/")[0] for name in nodes if "/" in name]
    nodes |= {group: Node(zarr_format=3, node_type="group", attributes={}) for group in groups}
    files: dict[str, Buffers] = {f"{name}/{METADATA}": (to_json(n),) for name, n in nodes.items()}
    for name, array in arrays.items():
        files |= {f"{name}/{key}": data for key, data in specs[name].encode_all(array.values)}
    stage.each(lambda key: (stage / key).write(*files[key]), files)

    attributes: RootAttributes = {
        **model.attributes,
        "samples": samples,
        "provenance": provenance,
        "summary": summary,
    }
    # xarray finds an axis's own coordinate by its name, and the others in this list.
    if others := [name for name in coordinates if specs[name].dims != (name,)]:
        attributes["coordinates"] = " ".join(name for name in others if " " not in name)
    return Root(
        zarr_format=3,
        node_type="group",
        attributes=attributes,
        consolidated_metadata={"kind": "inline", "must_understand": False, "metadata": nodes},
    )
