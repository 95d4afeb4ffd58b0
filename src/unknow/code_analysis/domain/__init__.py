"""The abstract domain: tainted values, their lattice, and the state of the interpreter."""
