"""A scikit-learn feature selector."""

from collections.abc import Mapping
from typing import Any

import anndata
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from genepanel.api.select import select
from genepanel.readers.features import DECLARED_GENE, name_genes


class PanelSelector(SelectorMixin, BaseEstimator):
    """Keeps the k columns that genepanel chooses. Any `y` is taken for cell types.

    It scores nothing, as a pipeline does its own testing. `options` takes any other option of
    `genepanel.select`. After fitting, `ranking_` lists the chosen columns, most valuable first.
    """

    def __init__(
        self, k: int = 20, method: str = "forward-rae", seed: int = 0, options: Mapping[str, Any] | None = None
    ) -> None:
        self.k, self.method, self.seed, self.options = k, method, seed, options

    def fit(self, X: Any, y: Any = None) -> "PanelSelector":
        values = validate_data(self, X, accept_sparse="csr", ensure_all_finite="allow-nan", ensure_min_samples=2)
        names = list(getattr(self, "feature_names_in_", [f"x{column}" for column in range(values.shape[1])]))
        cells = pd.DataFrame({} if y is None else {"type": np.asarray(y)}, np.arange(values.shape[0]).astype(str))
        options = {"seed": self.seed, "genes_in": "columns", **(self.options or {})}
        var = pd.DataFrame({"feature_types": DECLARED_GENE}, names)  # so that a column called total or age counts too
        adata = anndata.AnnData(values, cells, var)
        panel = select(
            adata, self.k, method=self.method, labels=None if y is None else "type", report=False, **options
        ).panel
        resolved = list(name_genes(var).names)
        self.ranking_ = np.array([resolved.index(gene) for gene in panel])
        return self

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return np.isin(np.arange(self.n_features_in_), self.ranking_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags
