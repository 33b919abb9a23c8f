"""Figures for pages and papers. matplotlib is slow to import, so only those who draw load this."""
