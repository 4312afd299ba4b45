"""Model files: the archive, its schema and its migration. It knows records and fields, not estimators."""
