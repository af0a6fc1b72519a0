"""A release's metadata in MLCommons' Croissant 1.0."""

from collections.abc import Mapping, Sequence
from typing import Any

_TERMS = (
    "citeAs column equivalentProperty extract field fileObject fileProperty fileSet format "
    "includes isLiveDataset jsonPath key md5 parentField path recordSet references regex repeated "
    "replace samplingRate separator source subField transform"
)
_CONTEXT = {
    "@language": "en",
    "@vocab": "https://schema.org/",
    "sc": "https://schema.org/",
    "cr": "http://mlcommons.org/croissant/",
    "rai": "http://mlcommons.org/croissant/RAI/",
    "dct": "http://purl.org/dc/terms/",
    "conformsTo": "dct:conformsTo",
    "data": {"@id": "cr:data", "@type": "@json"},
    "examples": {"@id": "cr:examples", "@type": "@json"},
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
    **{term: f"cr:{term}" for term in _TERMS.split()},
}


def croissant(
    summary: Mapping[str, Any],
    metadata_sha256: str,
    name: str,
    makers: Sequence[str],
    licence_url: str,
    number: int,
) -> dict[str, Any]:
    """Croissant cannot describe the inside of a Zarr array, so its records are the splits."""
    counts = ("takes", "subjects", "scenes")
    rows = [
        {"name": split, "samples": own["samples"]} | {kind: len(own[kind]) for kind in counts}
        for split, own in summary["splits"].items()
    ]
    fields = [
        {
            "@type": "cr:Field",
            "@id": f"splits/{column}",
            "name": column,
            "dataType": "sc:Text" if column == "name" else "sc:Integer",
        }
        for column in rows[0]
    ]
    return {
        "@context": _CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.0",
        "name": name,
        "description": f"{summary['samples']:,} samples of mmWave radar data with 3D human poses"
        + ", simulated in whole or part" * bool(summary["simulated_takes"])
        + f". {'. '.join(summary['descriptions'])}.",
        "license": licence_url,
        "version": f"{number}.0.0",
        "creator": [{"@type": "sc:Person", "name": maker} for maker in makers],
        "citeAs": f"{'; '.join(makers)}. {name}, release {number}.",
        "distribution": [
            {
                "@type": "cr:FileObject",
                "@id": "metadata",
                "name": "metadata",
                "contentUrl": f"{name}.zarr/zarr.json",
                "encodingFormat": "application/json",
                "sha256": metadata_sha256,
            },
            {
                "@type": "cr:FileSet",
                "@id": "arrays",
                "name": "arrays",
                "description": "The chunks of a Zarr v3 group.",
                "encodingFormat": "application/octet-stream",
                "includes": f"{name}.zarr/**/c.*",
            },
        ],
        "recordSet": [
            {
                "@type": "cr:RecordSet",
                "@id": "splits",
                "name": "splits",
                "key": {"@id": "splits/name"},
                "field": fields,
                "data": [{f"splits/{column}": v for column, v in row.items()} for row in rows],
            }
        ],
    }
