"""What select, replace, evaluate and compare all work on: the cells, their folds, and each fold's gene lists."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from genepanel.compute import computing
from genepanel.data.folds import Folds, SingleSplit
from genepanel.data.sample import Sample
from genepanel.data.split import preprocess
from genepanel.genes.lists import GeneList
from genepanel.messages import Messages, Progress
from genepanel.options import SearchOptions
from genepanel.run.schema import Input
from genepanel.run.seen_cells import FoldPlanner
from genepanel.runners import SERIAL, Runner, Tick, connect
from genepanel.scoring.fold_scores import score_fold
from genepanel.scoring.scorer import Outcome, PanelKey, Scorer
from genepanel.scoring.table import ScoreTable
from genepanel.scoring.thinned import Thinned
from genepanel.seeds import derive_seed
from genepanel.selection.backups import with_substitutes
from genepanel.selection.pilot import Pilot
from genepanel.selection.registry import Method
from genepanel.selection.space import SearchSpace
from genepanel.selection.trials import Choice, choose, choose_with_trials, pose


@dataclass(frozen=True)
class Job:
    """Where a command computes, and where it reports."""

    runner: Runner
    progress: Progress
    messages: Messages = field(default_factory=Messages)


@contextmanager
def start_job(options: SearchOptions, progress: Progress) -> Iterator[Job]:
    with computing(options), connect(options.scheduler, options.threads) as runner:
        yield Job(runner, progress)


@dataclass(frozen=True)
class Study:
    source: Input
    planner: FoldPlanner
    whole: SearchSpace
    """On every cell that the delivered panel may see."""
    lists: Mapping[str, GeneList]
    folds: Folds
    fold_lists: Sequence[Mapping[str, GeneList]]
    unscored_because: str | None
    may_have_seen_cells: bool
    saw_other_cells: bool
    pilot: Pilot | None
    thinned: Thinned
    fold_threads: int | None
    """How many folds run side by side, with every search on one thread. None if searches use all threads."""
    automatic_k: int | None = None
    """What `--k auto` chose."""
    _latest: dict[int, SearchSpace] = field(default_factory=dict, init=False)

    @property
    def sample(self) -> Sample:
        return self.whole.split.sample

    def space(self, fold: int | None) -> SearchSpace:
        """With everything fitted without this fold. The latest is kept, as work goes fold by fold."""
        if fold is None or self.folds.search_for(fold) is None:
            return self.whole
        if (space := self._latest.get(fold)) is None:
            self._latest.clear()
            options, unheard = self.whole.options, Messages()
            split = preprocess(self.sample, self.folds.cells(fold), options, unheard)
            pilot = self.pilot and self.pilot.holding_out(fold, self.folds.count)
            space = SearchSpace.of(
                split, options, self.fold_lists[fold], unheard, False, pilot, self.whole.constraints.sites
            )
            self._latest[fold] = space
        return space

    def choose(
        self, method: Method, k: int, search: int | None, trials: int, tick: Tick, runner: Runner = SERIAL
    ) -> Choice:
        """Run one of `folds.searches`. `trials` and `runner` serve a single split, which has no other trials."""
        seed, space = self.whole.options.seed, with_substitutes(self.space(search), k)
        if isinstance(self.folds, SingleSplit):
            choice = choose_with_trials(method, space, k, trials, tick, runner)
        elif search is None:
            choice = choose(
                method.selector, pose(method, space, k, self.folds.search_share), derive_seed(seed, "panel"), tick
            )
        else:
            choice = choose(method.selector, pose(method, space, k), derive_seed(seed, "trial", search), tick)
        stock = len(space.constraints.stock)
        return replace(choice, panel=choice.panel[stock:], trials=[trial[stock:] for trial in choice.trials])

    def only(self, folds: list[int]) -> "Study":
        return replace(self, folds=self.folds.only(folds), fold_lists=[self.fold_lists[fold] for fold in folds])

    def scorer(self, fold: int) -> Scorer:
        space = self.space(fold)
        return Scorer(space.split, fold, self.thinned, space.options.recipe, space.device, space.constraints.stock)

    def score(
        self, fold: int, panels: Mapping[PanelKey, list[int]], baselines: Sequence[int], sized: bool = False
    ) -> list[Outcome]:
        return score_fold(self.space(fold), self.scorer(fold), panels, baselines, sized)

    def tabulate(self, outcomes: Sequence[Outcome]) -> ScoreTable | None:
        return ScoreTable(outcomes, self.sample, self.whole.options.seed) if outcomes else None
