"""Processes that run one task at a time and can be killed singly, here or on a Dask cluster."""
