"""Build the command-line parsers of the benchmark scripts."""

import argparse


def create_parser(description):
    """Return an argument parser that prints `description`, a module docstring, with its line breaks."""
    return argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
