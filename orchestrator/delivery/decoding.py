"""From a feature of `Rows.x` back to the user's own units."""

import numpy as np

from ngauto.data.layout import Layout
from ngauto.utils.arrays import Array


def in_users_units(layout: Layout, name: str, values: Array) -> Array:
    """Undo the layout's encoding of a number. A date comes back as days since 1970."""
    values = values.astype(np.float64)
    unlogged = np.sinh(values) if name in layout.logged else values
    restored: Array = unlogged * layout.scales.get(name, 1.0) + layout.origins.get(name, 0.0)
    return restored
