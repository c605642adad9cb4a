"""more_data: real rows from the user's reserve."""

from ngauto.remedy import Decline, Proposal, Remedy, Resplit, Situation, round_up


class MoreData(Remedy):
    name = "more_data"
    gaps = ("variance", "mismatch")
    per_member = False

    def propose(self, situation: Situation) -> Proposal | Decline:
        sizes, curve, gaps = situation.sizes, situation.curve, situation.diagnosis.gaps
        if curve and curve.above_human and "open" not in (gaps["variance"].verdict, gaps["mismatch"].verdict):
            return Decline("train error is above the human level, and more rows alone cannot lower it")
        rows = sum(batch.early_rows for batch in situation.reserve)
        for_deployment = situation.gap == "mismatch"
        if situation.reserve and not rows:
            return Decline("the reserve's rows are later than dev, so only the delivered model can learn from them")
        if not rows:
            kind, count = ("deployment", sizes.dev + sizes.test) if for_deployment else ("training", sizes.everything)
            return Decline(
                f"data.reserve holds no unused rows; about {round_up(count):,} more {kind} rows would double them"
            )
        batches = situation.plan.train_batches + tuple(batch.batch for batch in situation.reserve)
        plan = situation.plan.but(train_batches=batches)
        # The user brought these rows for this, and every later trial gains from them, so they are tried at once.
        return Resplit(f"the reserve holds {rows:,} unused rows", situation.prior, plan, at_once=True)
