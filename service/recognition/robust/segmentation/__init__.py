"""Image to candidate object regions."""
