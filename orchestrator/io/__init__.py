"""Reads a file, a folder or a DataFrame as a typed table, and writes predictions.

`tables` is the entry point. It opens a source (`readers`: `delimited`, `typed`, `sheets`), infers the training table's
column types (`training`, `infer`), and converts every table's cells by those types (`convert`).
"""
