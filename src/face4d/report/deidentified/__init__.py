"""The de-identified export, which is built from allowlists so that nothing new enters it unseen.

`tables` copies the columns that `allowlist` names, with the names that `pseudonyms` assigns.
`page` renders the report from those copies alone.
"""
