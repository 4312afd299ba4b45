"""Known inputs that are categories: each becomes a column of 0 or 1 for each of its values."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from .batch import Categories
from .series import is_labelled, numbers

_MOST_CATEGORIES = 100


def _keys(values: Any) -> Any:
    """Numbers as floats and the rest as text, so that 1, 1.0 and "1" are one category."""
    values = pd.Series(np.asarray(values, object))
    numeric = pd.to_numeric(values, errors="coerce").astype(float)
    return numeric.astype(object).where(numeric.notna() | values.isna(), values.map(str))


def _values_of(column: Any) -> list[Any] | None:
    if isinstance(column.dtype, pd.CategoricalDtype):
        keys = _keys(column.dropna().unique())
    elif column.dtype.kind in "OU":
        keys = _keys(column.dropna())
        if not keys.map(lambda key: isinstance(key, str)).mean() > 0.5:
            return None  # numbers, perhaps with a bad one among them
    else:
        return None
    if keys.nunique() > _MOST_CATEGORIES:
        raise ValueError(
            f"The input {column.name!r} has {keys.nunique():,} categories, and the limit is {_MOST_CATEGORIES}."
        )
    return sorted(set(keys), key=str)


def categories_of(tables: list[Any]) -> Categories | None:
    """Columns of text or of pandas' category type are categories. None if there are no such columns."""
    if not all(map(is_labelled, tables)) or all(dtype.kind in "biuf" for dtype in pd.DataFrame(tables[0]).dtypes):
        return None
    frame = pd.DataFrame(pd.concat(tables, ignore_index=True))
    frame = frame.astype(dict.fromkeys(pd.DataFrame(tables[0]).select_dtypes("category"), "category"))
    found = [_values_of(column) for _, column in frame.items()]
    return found if any(found) else None


def encoded(X: Any, categories: Categories | None, what: str) -> Any:
    """The known inputs as numbers, with a column of 0 or 1 for each value of each category."""
    if X is None or categories is None:
        return X
    cells = np.asarray(X, object)
    if cells.ndim == 1:
        cells = cells[:, None] if len(categories) == 1 else cells[None]
    if cells.shape[-1] != len(categories):
        raise ValueError(f"{what} has {cells.shape[-1]} columns, but {len(categories)} are expected.")
    parts = []
    for column, values in zip(cells.reshape(-1, len(categories)).T, categories, strict=True):
        if values is None:
            parts.append(numbers(pd.Series(column), what)[:, None])
            continue
        keys = _keys(column)
        codes = pd.Index(values, object).get_indexer(keys)
        missing = keys.isna().to_numpy()
        unknown = keys[(codes < 0) & ~missing].tolist()
        if unknown:
            warnings.warn(
                f"{what} has the category {unknown[0]!r}, which is none of the fitted {values}.", stacklevel=2
            )
        parts.append(np.where(missing[:, None], np.nan, codes[:, None] == np.arange(len(values))))
    table = np.concatenate(parts, axis=1).reshape(*cells.shape[:-1], -1)
    return pd.DataFrame(table, X.index) if is_labelled(X) else table
