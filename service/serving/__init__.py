"""In-memory galleries that follow the store, and stateless queries."""
