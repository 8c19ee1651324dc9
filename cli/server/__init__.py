"""The embedded stack: API processes, a worker and a private Redis under one launcher."""
