"""The implementation. Of this package, only the `gen_*` modules are public."""
