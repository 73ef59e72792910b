"""The forms of a result that people read: the terminal summary and the HTML page."""
