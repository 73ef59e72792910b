"""What each chemistry asks of a target site. The defaults are the published ones."""

from collections.abc import Sequence

from pydantic import Field, model_validator

from genepanel.errors import UsageError
from genepanel.options import ChemistryName, Options, validated


class SiteRules(Options):
    length: int = Field(ge=20, le=32)
    """The number of bases that one oligo binds."""
    min_gc: float
    max_gc: float
    min_tm: float
    max_tm: float
    max_run: int = Field(default=5, ge=2, le=19)
    """The longest allowed run of one base."""
    max_stem: int = Field(default=7, ge=3, le=15)
    """The longest stretch whose reverse complement a site may hold too."""
    identity: float = Field(default=0.83, ge=0.75, le=1)
    """Another gene binds a site if it matches this share of the bases."""
    spacing: int = Field(default=0, ge=0)
    max_overlap: int = Field(default=0, ge=0, le=19)
    """For a gene that has too few sites otherwise."""
    split: int | None = Field(default=None, ge=0)
    """For a pair of oligos, the bases between the two."""
    wanted: int = Field(ge=1)
    fewest: int = Field(ge=0)

    @property
    def arms(self) -> tuple[int, ...]:
        """Where each oligo of a site starts."""
        return (0,) if self.split is None else (0, self.length + self.split)

    @property
    def span(self) -> int:
        return self.arms[-1] + self.length

    @model_validator(mode="after")
    def _ranges_are_not_empty(self) -> "SiteRules":
        if self.min_gc > self.max_gc or self.min_tm > self.max_tm:
            raise ValueError("a --site-rule has its minimum above its maximum")
        return self


CHEMISTRIES: dict[ChemistryName, SiteRules] = {
    # The Zhuang lab's library design.
    "merfish": SiteRules(length=30, min_gc=43, max_gc=63.4, min_tm=66, max_tm=76, max_overlap=19, wanted=92, fewest=48),
    # Pan's smFISH design asks for 50 °C in 30% formamide, which lowers the temperature by about 19.
    "smfish": SiteRules(length=30, min_gc=43, max_gc=70, min_tm=69, max_tm=100, spacing=2, wanted=48, fewest=25),
    # HCR v3, with the limits of oligo-designer-toolsuite. Counts are of pairs.
    "hcr": SiteRules(
        length=25, min_gc=40, max_gc=65, min_tm=50, max_tm=80, max_run=3, spacing=2, split=2, wanted=25, fewest=10
    ),
}


def site_rules(chemistry: ChemistryName, changes: Sequence[str], min_probes: int | None) -> SiteRules:
    """`changes` are NAME=VALUE."""
    given = CHEMISTRIES[chemistry].model_dump() | ({} if min_probes is None else {"fewest": min_probes})
    for change in changes:
        name, equals, value = change.partition("=")
        if not equals or (name := name.strip().lower().replace("-", "_")) in ("split", "fewest"):
            raise UsageError(f"--site-rule {change} must be NAME=VALUE, such as min_gc=40.")
        given[name] = value.strip()
    rules = validated(SiteRules, given, lambda name: f"--site-rule {name}")
    return rules.model_copy(update={"wanted": max(rules.wanted, rules.fewest)})
