"""One function for each command.

Options have the same names as on the command line, with underscores. No function changes the caller's AnnData unless
asked to. Warnings are raised as `GenepanelWarning`.
"""
