"""Redis access: keys, scripts and byte formats, as described in docs/storage.md."""
