"""Sizes the final fits to the time that is left: which members are fitted again, and on how many of the rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ngauto.budget.costs import CostModel
from ngauto.recipe import Recipe

# Trying a fit that does not end in time costs nothing, so the estimates may overrun the time by this much.
MAX_OVERRUN_OF_ONE, MAX_OVERRUN_OF_ALL = 1.3, 1.15
# A fit on more rows than any trial saw is estimated less surely, and there is no time for a second try.
SHARE_FOR_MORE_ROWS = 0.75


def is_sampled(recipe: Recipe) -> bool:
    """A model of the deployment rows alone has them all, whatever share of the others it is given."""
    return bool(recipe.get("rows.share") < 1 and recipe.get("adapt.way") != "field")


@dataclass(frozen=True)
class FinalFit:
    member: Recipe  # as the champion has it
    settled: Recipe  # with the length of training, and the share of the rows, that the final fit uses
    seeds: int  # how many fits are averaged
    seconds: float  # of each

    @property
    def recipe(self) -> Recipe:
        return self.member.changed({"rows.share": self.settled.get("rows.share")})

    @property
    def is_sampled(self) -> bool:
        return is_sampled(self.settled)

    def on_more_rows(self, costs: CostModel, times: float) -> FinalFit:
        family, share = costs.families[self.member.family], self.settled.get("rows.share")
        times = min(times, 1 / share)
        changes = {"rows.share": min(share * times, 1.0)}
        if family.length_knob and self.member.get("stop") and not self.settled.get("stop"):
            changes[family.length_knob] = math.ceil(self.settled.get(family.length_knob) * times**family.length_growth)
        settled = self.settled.changed(changes)
        return replace(self, settled=settled, seconds=self.seconds * costs.work(settled) / costs.work(self.settled))


def wall_seconds(fits: Sequence[FinalFit], workers: int, copies: int) -> float:
    """`copies` is 2 where each member is fitted both without the test rows and with them."""
    loads = [0.0] * workers
    for seconds in sorted((fit.seconds for fit in fits for _ in range(copies * fit.seeds)), reverse=True):
        loads[loads.index(min(loads))] += seconds
    return max(loads)


def affordable(fits: Sequence[FinalFit], seconds: float, workers: int) -> list[FinalFit]:
    """The heaviest members that may end in time, given heaviest first. The others keep their fold models."""
    chosen: list[FinalFit] = []
    for fit in fits:
        total = sum(other.seconds for other in (*chosen, fit))
        if fit.seconds < MAX_OVERRUN_OF_ONE * seconds and total < MAX_OVERRUN_OF_ALL * seconds * workers:
            chosen.append(fit)
    return chosen


def with_more_rows(
    fits: Sequence[FinalFit], costs: CostModel, seconds: float, memory: float, copies: int
) -> list[FinalFit]:
    """Where the search could afford only a sample, doubles it for as long as time and memory allow."""
    grown, growing = list(fits), [place for place, fit in enumerate(fits) if fit.is_sampled]
    while growing:
        place = growing.pop(0)
        larger = replace(grown[place].on_more_rows(costs, 2), seeds=1)  # rows gain more than seeds do
        trial = [*grown[:place], larger, *grown[place + 1 :]]
        in_time = wall_seconds(trial, costs.workers, copies) < SHARE_FOR_MORE_ROWS * seconds
        if in_time and costs.memory(larger.settled, final=True) <= memory:
            grown = trial
            growing += [place] if larger.is_sampled else []
    return grown
