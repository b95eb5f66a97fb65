"""Tools for looking inside: they watch the library, and no op knows about them."""
