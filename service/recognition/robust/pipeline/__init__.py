"""The only code that chooses what to try next."""
