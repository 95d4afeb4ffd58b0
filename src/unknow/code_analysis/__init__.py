"""Static taint analysis of Python source, by abstract interpretation. The source is never run.

Each layer imports only those below it:

    analyzer      runs the interpreter and the syntactic rules over parsed modules
    interpreter   evaluates statements, expressions and calls, starting from each entry point
    transfer      transfer functions for operators, guards and library calls
    rules         checks that report findings
    domain        abstract values, their lattice, and interpreter frames
    modules, regex, tables   parsed source; regular expression analysis; sources, sinks and sanitizers

Lower layers re-enter the interpreter only through the `domain.frames.Interpreter` protocol.
"""
