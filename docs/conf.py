"""Sphinx's settings: `make docs` builds the site."""

from importlib.metadata import version as installed

project, release = "echokern", installed("echokern")
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme, html_title, html_show_copyright = "furo", "echokern", False
default_role = "literal"
myst_heading_anchors = 3
autodoc_default_options = {
    "members": True,
    "inherited-members": "BaseEstimator,TransformerMixin,ClassifierMixin,_MetadataRequester,_SetOutputMixin",
}
autodoc_member_order, autodoc_typehints = "bysource", "none"
autodoc_mock_imports = ["dask", "distributed", "sktime"]
napoleon_use_ivar, napoleon_use_param = True, False
toc_object_entries_show_parents = "hide"
