"""Render results as self-contained HTML, JUnit XML and SARIF."""
