"""A package, so that these tests share one browser, which closes before other tests need an event loop."""
