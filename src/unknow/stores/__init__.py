"""Readers for documents, tables and SQLite databases, and helpers that delete records from them."""
