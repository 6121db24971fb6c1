"""The manual's tables of results, with a module for each page.

A table is a function from a folder of runs to Markdown. Each module lists its own in `TABLES`.
"""
