"""Deletion of all that a results directory derives from some subjects.

`scope` decides which sequences and rows are theirs, `planning` finds the files without changing
any, and `execution` deletes them in an order that a later purge can resume at any point.
"""
