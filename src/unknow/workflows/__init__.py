"""The implementation of each command, and the options and results that commands share."""
