"""The verdicts on a probe."""

OK, NOT_TESTED, DIFFERS = "ok", "not tested", "differs from the reference"
NO_COUNTS, ONLY_BACKGROUND, NO_PATTERN = "no counts", "only background", "does not follow the cell types"
FAILURES = (NO_COUNTS, ONLY_BACKGROUND, NO_PATTERN)

NOT_IN_REFERENCE, REPEATED = "not in the reference", "repeats another column"
