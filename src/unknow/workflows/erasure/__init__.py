"""Commands that find and erase stored data: `scan`, `purge` and `record`."""
