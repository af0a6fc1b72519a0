"""The products by name, and what a dataset is chosen to hold."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from rfcapture.rig import NAME
from rfcore.errors import InputError
from rfcore.plugins import class_name, find_class
from rfcore.skeleton import BODY, Skeleton
from rfdataset.products.complex_heatmaps import ComplexHeatmaps
from rfdataset.products.cubes import Cubes
from rfdataset.products.heatmaps import Heatmaps
from rfdataset.products.points import Points
from rfdataset.products.presence import Presence
from rfdataset.products.product import DECIBEL_REFERENCE, Product
from rfdataset.products.tensors import Tensors
from rfdataset.products.views import Boxes2D, Poses2D, View
from rfdataset.storage.layout import Grid
from rfsync import SAMPLE_PERIOD_NS

PRODUCTS: dict[str, type[Product]] = {
    kind.name: kind
    for kind in (Heatmaps, Cubes, Presence, Points, ComplexHeatmaps, Tensors, Poses2D, Boxes2D)
}
OF_RAW_FRAMES, OF_POINTS = (Heatmaps.name, Cubes.name, Presence.name), (Points.name,)
"""What is built by default."""

VIEWS = {name for name, kind in PRODUCTS.items() if issubclass(kind, View)}

ProductName = str | type[Product]


@dataclass(frozen=True)
class Contents:
    products: dict[str, Product]  # of the radars, by name
    grid: Grid
    skeleton: Skeleton = BODY
    decibel_reference: str = DECIBEL_REFERENCE
    sample_period_ns: int = SAMPLE_PERIOD_NS
    views: tuple[View, ...] = ()  # the products of the labels

    @classmethod
    def of(
        cls,
        names: Iterable[ProductName],
        grid: Grid | None = None,
        skeleton: Skeleton = BODY,
        decibel_reference: str = DECIBEL_REFERENCE,
        sample_period_ns: int = SAMPLE_PERIOD_NS,
    ) -> Contents:
        grid, products = grid or Grid(), dict[str, Product]()
        for kind in dict.fromkeys(map(product_class, names)):
            if kind.name in products or PRODUCTS.get(kind.name, kind) is not kind:
                raise InputError(f"Two products are named '{kind.name}'. Rename yours.")
            products[kind.name] = kind(grid)
        views = tuple(product for product in products.values() if isinstance(product, View))
        if not (products := {name: p for name, p in products.items() if p not in views}):
            ours = (name for name in PRODUCTS if name not in VIEWS)
            raise InputError(f"Name at least one product of the radars: {', '.join(ours)}.")
        return cls(products, grid, skeleton, decibel_reference, sample_period_ns, views)

    @property
    def names(self) -> list[str]:
        """By which the next build finds the products again."""
        return [class_name(type(p), PRODUCTS) for p in (*self.products.values(), *self.views)]


def product_class(name: ProductName) -> type[Product]:
    if isinstance(name, str):
        plurals = {f"{ours}s": ours for ours in PRODUCTS}
        name = find_class(plurals.get(name.casefold(), name), PRODUCTS, Product)
    assert not isinstance(name, str)
    named, axes = getattr(name, "name", ""), getattr(name, "axes", ())
    if not NAME.fullmatch(named) or axes[:1] not in (("sample",), ("frame",)):
        raise InputError(
            f"{name.__name__} needs a `name` of letters and digits, and `axes` that begin with "
            "'sample' or 'frame'."
        )
    if np.dtype(name.dtype).kind not in "iufc":
        raise InputError(f"The `dtype` of {name.__name__} must be a type of number.")
    return name
