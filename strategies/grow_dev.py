"""grow_dev: a larger dev set, on which the leaders are compared again."""

from ngauto.remedy import Decline, Proposal, Remedy, Resplit, Situation

FOLDS = 5


class GrowDev(Remedy):
    name = "grow_dev"
    gaps = ("dev_overfit",)
    per_member = False

    def propose(self, situation: Situation) -> Proposal | Decline:
        gap, plan, sizes = situation.diagnosis.gaps["dev_overfit"], situation.plan, situation.sizes
        if gap.excess < 0.5:
            return Decline("the search has not flattered dev by enough to pay for measuring again")
        promise = min((gap.value or 0.0) / max(situation.dev_loss, 1e-12), 1.0)
        redrawable = not situation.two_distributions and not situation.ordered_in_time
        if redrawable and sizes.dev < 0.9 * sizes.pool:
            grown = plan.but(pooled=True, folds=FOLDS, share=1 / FOLDS)
            return Resplit(f"{FOLDS} folds score {sizes.pool:,} rows instead of {sizes.dev:,}", promise, grown)
        like_dev = [batch for batch in situation.reserve if batch.like_deployment or not situation.two_distributions]
        if like_dev and not situation.ordered_in_time:
            grown = plan.but(dev_batches=plan.dev_batches + tuple(batch.batch for batch in like_dev))
            return Resplit(f"the reserve adds {sum(batch.rows for batch in like_dev):,} rows to dev", promise, grown)
        if not redrawable:
            return Decline("dev already holds every deployment row that it may")
        if situation.fits_since.get(self.name, len(situation.tried)) < 100:
            return Decline("every row is scored already, and fresh folds pay only after a long search")
        return Resplit(
            "fresh folds undo the luck of the present ones", promise / 10, plan.but(shuffle=plan.shuffle + 1)
        )
