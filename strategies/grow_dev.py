"""grow_dev: a larger dev set, on which the leaders are compared again."""

from ngauto.remedy import Decline, Proposal, Remedy, Resplit, Situation

FOLDS = 5
MIN_EXCESS = 0.5  # thresholds: under this, the search has flattered dev too little to pay for measuring again
NEARLY_ALL = 0.9
TRIALS_BEFORE_FRESH_FOLDS, FRESH_FOLDS_GAIN = 100, 0.1  # the same rows in new folds undo only this share of it


class GrowDev(Remedy):
    name = "grow_dev"
    gaps = ("dev_overfit",)
    per_member = False

    def propose(self, situation: Situation) -> Proposal | Decline:
        gap, plan, sizes = situation.diagnosis.gaps["dev_overfit"], situation.plan, situation.sizes
        if gap.excess < MIN_EXCESS:
            return Decline("the search has not flattered dev by enough to pay for measuring again")
        promise = min((gap.value or 0.0) / max(situation.dev_loss, 1e-12), 1.0)
        redrawable = not (situation.two_distributions or situation.ordered_in_time or situation.folds_are_given)
        if redrawable and sizes.dev < NEARLY_ALL * sizes.pool:
            grown = plan.but(pooled=True, folds=FOLDS, share=1 / FOLDS)
            return Resplit(f"{FOLDS} folds score {sizes.pool:,} rows instead of {sizes.dev:,}", promise, grown)
        like_dev = [batch for batch in situation.reserve if batch.like_deployment or not situation.two_distributions]
        if like_dev and not (situation.ordered_in_time or situation.folds_are_given):
            grown = plan.but(dev_batches=plan.dev_batches + tuple(batch.batch for batch in like_dev))
            return Resplit(f"the reserve adds {sum(batch.rows for batch in like_dev):,} rows to dev", promise, grown)
        if not redrawable:
            return Decline(
                "data.folds fixes the folds" if situation.folds_are_given else "dev holds every row that it may"
            )
        if situation.trials_since.get(self.name, len(situation.tried)) < TRIALS_BEFORE_FRESH_FOLDS:
            return Decline("every row is scored already, and fresh folds pay only after a long search")
        return Resplit(
            "fresh folds undo the luck of the present ones",
            FRESH_FOLDS_GAIN * promise,
            plan.but(shuffle=plan.shuffle + 1),
        )
