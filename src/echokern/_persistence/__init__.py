"""Model files: the archive, its schema and its migrations."""
