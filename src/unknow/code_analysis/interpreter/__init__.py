"""The abstract interpreter, which propagates taint from entry point parameters to sinks."""
