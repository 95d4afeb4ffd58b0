"""The command line: parse the arguments, call the library function, and render its result."""
