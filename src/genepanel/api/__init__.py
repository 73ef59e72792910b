"""A function for each command. Options have the names of the command line's, with underscores.

Nothing here changes the caller's AnnData unless asked to. Warnings are raised as `GenepanelWarning`.
"""
