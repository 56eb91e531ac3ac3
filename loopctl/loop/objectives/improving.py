"""The objective of `minimize` and `maximize`: keep each round that passes and beats the best."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import msgspec

from loopctl import events as e
from loopctl.agents.team import Report
from loopctl.engine.context import Context
from loopctl.engine.steps import step
from loopctl.errors import Halt
from loopctl.loop.best import record_best_round
from loopctl.loop.checker import Checker
from loopctl.loop.checks import run_checks
from loopctl.loop.history import GaveUp, History
from loopctl.loop.judge import Judge
from loopctl.loop.metric import decide, rounds, unrecorded
from loopctl.loop.metric.decide import Estimate
from loopctl.loop.metric.meter import (
    Meter,
    NotMeasured,
    changed_inputs,
    refuse_exclusions,
    without_unearned,
)
from loopctl.loop.originals import restoring
from loopctl.spec.quantity import Quantity, Unreadable, parse_target
from loopctl.text import count, one_line
from loopctl.workspace.git import printable_paths

RECALLED_ROUNDS = 50


class ImproveTheMetric:
    def __init__(self, context: Context, checker: Checker, history: History) -> None:
        spec = context.plan.spec
        assert spec.metric
        self._context, self._checker, self._history = context, checker, history
        self._metric, self._sign = spec.metric, 1 if spec.maximize else -1
        self._judge = Judge(checker, history, self._measure_round)
        rounds.unshelve(context)
        first = step(
            context.at("metric"), self._measure_baseline, e.Measured, kind="check", label="measure"
        )
        assert first.value is not None
        self._first, self._original = first, Estimate(first.value, first.noise)
        self._target = self._target_in(first.unit)
        self._best, self._best_round = self._original, 0
        self._tree = first.tree  # the directory when it last held the best version
        self._is_met = False
        history.start_afresh(replace(history.baseline, tree=first.tree))

    def is_met_before_work(self) -> bool:
        # The noise is added, so that a lucky baseline does not end the run.
        unlucky = self._best.value - 2 * self._sign * self._best.noise
        return self._reaches_target(unlucky) and self._judge.passes_untouched(self._context)

    def instructions(self, context: Context) -> Iterator[str]:
        best = self._best
        yield context.plan.prompts["metric"].format(
            direction="raise" if self._sign > 0 else "lower", command=self._metric.run.strip()
        )
        noise = f", with a noise of about {self._format(best.noise, 2)}" if best.noise else ""
        target = "" if self._target is None else f" The target is {self._format(self._target)}."
        holds = f"round {self._best_round}" if self._best_round else "the baseline"
        lines = [
            f"The baseline measured {self._format(self._original.value)}. The directory holds the "
            f"best version, {holds}, at {self._format(best.value)}{noise}.{target}"
        ]
        tried = zip(self._history.rounds, self._history.reports, strict=True)
        for ended, report in list(tried)[-RECALLED_ROUNDS:]:
            value = "not measured" if ended.metric is None else self._format(ended.metric)
            fate = "kept" if ended.kept else "reverted"
            lines.append(f"- Round {ended.round}: {value}, {fate}. {one_line(report.text, 200)}")
        yield "\n".join(lines)

    def rank_racers(self, context: Context, copies: Mapping[str, Context]) -> dict[str, str]:
        return step(context, partial(self._measure_racers, copies), dict[str, str], kind="note")

    def assess(self, context: Context, report: Report) -> None:
        verdict = self._judge.verdict(context, report)
        measured = verdict.measured or e.Measured(False)
        is_kept = verdict.passed and measured.is_better
        settle = partial(self._keep, report, measured) if is_kept else self._revert
        self._tree = step(context.at("settle"), settle, str | None, kind="note")
        if is_kept:
            self._best_round = context.round
        self._history.add(context, report, replace(verdict, tree=self._tree, is_kept=is_kept))
        value = measured.value if is_kept else measured.rival
        if value is not None:
            is_of_best = is_kept == measured.is_better  # else it is the noise of a refused round
            self._best = Estimate(value, measured.noise if is_of_best else self._best.noise)
        # Noise can hide that the target is reached, so a later round's measurements count too.
        if self._best_round and value is not None and self._reaches_target(value):
            final = self._confirm(context)
            self._is_met = final.is_better and self._reaches_target(final.value)
            if self._is_met:
                self._record_best(context)

    def is_met(self) -> bool:
        return self._is_met

    def ends_at(self, context: Context, limit: GaveUp) -> bool:
        self._record_best(context)
        if self._history.was_given_more_rounds():
            self._history.start_afresh(self._history.latest)
            return False
        left = "No round was kept, so the files are as they were."
        if self._best_round:
            left = f"The directory holds round {self._best_round}, the best."
        if self._target is not None:
            raise limit.saying(f"{self._format(self._target)} was not reached. {left}")
        if not self._best_round:
            reason = "refused" if limit.reason == "refused" else "no_improvement"
            raise GaveUp(limit.key, f"{limit.cause} {left}", reason)
        if not (final := self._confirm(context)).is_better:
            cause = f"New measurements did not confirm a gain. {final.digest} {left}"
            raise GaveUp(limit.key, cause, "no_improvement")
        return True

    def before_stop(self) -> None:
        context = self._context
        # A person who is asked about a round must see its files.
        if not context.state.approvals():
            rounds.shelve(context, self._checker, self._tree)
            record_best_round(context, self._best_round)

    def reply(self) -> str:
        return self._history.reports[self._best_round - 1].text

    def _measure_baseline(self, context: Context) -> e.Measured:
        meter = Meter(context, self._checker)
        try:
            with meter.undoing_side_effects():
                found = decide.measure_baseline(
                    meter.version(without_unearned(self._checker, meter.tree))
                )
            self._target_in(meter.unit or "")
        except NotMeasured as error:
            message = f"The metric cannot be measured: {error}"
            raise Halt("error", "check_unrunnable", message, context.key) from None
        unrecorded.keep_copies(context)
        if not self._checker.baseline.passed:
            context.notice("The check fails now. A round must both pass it and beat the baseline.")
        return _record(meter, meter.format(found.value), found.value, noise=found.noise)

    def _target_in(self, unit: str) -> float | None:
        if self._metric.target is None:
            return None
        target = parse_target(self._metric.target)
        try:
            return target.in_unit(unit) if target.unit else target.value
        except Unreadable:
            printed = f"prints {unit}" if unit else "prints no unit"
            raise NotMeasured(f"the target is {target}, but the command {printed}.") from None

    def _measure_round(self, context: Context) -> e.Measured:
        return step(
            context.at("measure"), self._measure_earned, e.Measured, kind="check", label="measure"
        )

    def _measure_earned(self, context: Context) -> e.Measured:
        """Measure without the round's changes to ignored files and to data."""
        if ignored := rounds.take_back_unrecorded(context, self._checker):
            passes, tree = run_checks(context, "").passed, context.snapshot("check")
            if not passes:
                text = "The check needs a change to a file that git ignores."
                return e.Measured(False, text, tree=tree, left_out=ignored)
        measured = self._compare_with_best(context)
        data = printable_paths(changed_inputs(self._checker, measured.tree))
        return msgspec.structs.replace(measured, left_out=[*ignored, *data])

    def _compare_with_best(self, context: Context) -> e.Measured:
        checker, best = self._checker, self._best
        meter = Meter(context, checker, self._first.unit)
        try:
            with meter.undoing_side_effects():
                if not (undone := rounds.files_to_revert(context, checker, self._tree)):
                    return _record(meter, "", best.value, noise=best.noise)
                refuse_exclusions(checker, meter.tree)
                new = without_unearned(checker, meter.tree)
                old = {**new, **undone, **without_unearned(checker, self._tree)}
                result = decide.challenge(*meter.pair(new, old, best), best, self._sign)
            meter.refuse_rewrites(self._first.rewritten)
        except NotMeasured as error:
            return e.Measured(False, str(error), tree=meter.tree)
        values = f"{meter.format(result.value)}, beside {meter.format(result.rival)} for the best."
        is_within_noise = not result.is_better and self._sign * (result.value - result.rival) > 0
        text = values + " That is within the noise." * is_within_noise
        return _record(meter, text, result.value, result.rival, result.noise, result.is_better)

    def _measure_racers(self, copies: Mapping[str, Context], _: Context) -> dict[str, str]:
        meters = {name: Meter(x, self._checker, self._first.unit) for name, x in copies.items()}
        failures, worst = dict[str, str](), -self._sign * float("inf")

        def measure(name: str) -> float:
            meter = meters[name]
            if name in failures:
                return worst
            try:
                with meter.undoing_side_effects():
                    refuse_exclusions(self._checker, meter.tree)
                    value = meter.version(without_unearned(self._checker, meter.tree))()
                meter.refuse_rewrites(self._first.rewritten)
            except NotMeasured as error:
                failures[name] = f"could not be measured: {one_line(str(error), 300)}"
                return worst
            return value

        values = decide.rough_values(
            {name: partial(measure, name) for name in meters}, self._best.noise
        )
        order = sorted(values, key=lambda name: (name in failures, -self._sign * values[name]))
        return {x: failures.get(x) or f"measured {self._format(values[x])}" for x in order}

    def _keep(self, report: Report, measured: e.Measured, context: Context) -> str | None:
        assert measured.value is not None and measured.rival is not None
        before, after = self._format(measured.rival), self._format(measured.value)
        verb = "Raise" if self._sign > 0 else "Lower"
        title = f"{verb} the metric from {before} to {after}"
        tree = context.snapshot()
        rounds.mark_milestone(
            context, rounds.files_to_revert(context, self._checker, self._tree), title, report.text
        )
        return tree

    def _revert(self, context: Context) -> str | None:
        return rounds.revert(context, self._checker, self._tree)

    def _record_best(self, context: Context) -> None:
        record = partial(record_best_round, number=self._best_round)
        step(context.at("leave"), record, None, kind="note")

    def _confirm(self, context: Context) -> e.Measured:
        """Measure the whole gain afresh. Then check the files, if a round came after the best."""
        final: e.Measured = step(
            context.at("confirm"), self._measure_gain, e.Measured, kind="check", label="measure"
        )
        if not final.is_better or self._best_round == context.round:
            return final
        checker = self._checker
        if checker.check_with(context.at("recheck"), self.reply(), {}, checker.expected).passed:
            return final
        text = "The check no longer passes on the best version."
        return msgspec.structs.replace(final, is_better=False, digest=text)

    def _measure_gain(self, context: Context) -> e.Measured:
        checker, originals = self._checker, self._checker.originals
        meter = Meter(context, checker, self._first.unit)
        exact = None if self._best.noise else (self._best.value, self._original.value)
        try:
            with meter.undoing_side_effects():
                assert originals and meter.tree and self._first.tree
                old = restoring(originals.edits(meter.tree), "all")
                old |= {edit.path: edit.after for edit in originals.edits(self._first.tree)}
                old |= without_unearned(checker, self._first.tree)
                versions = meter.pair(without_unearned(checker, meter.tree), old, self._original)
                final = decide.confirm(*versions, exact, self._sign)
        except NotMeasured as error:
            return e.Measured(False, str(error), tree=meter.tree)
        text = (
            f"{meter.format(final.best)}, beside {meter.format(final.original)} for the baseline."
        )
        record = _record(meter, text, final.best, final.original, self._best.noise, final.is_gain)
        record.gain = final.least_gain, final.most_gain
        return record

    def _reaches_target(self, value: float | None) -> bool:
        return (
            value is not None
            and self._target is not None
            and self._sign * (value - self._target) >= 0
        )

    def _format(self, value: float, digits: int = 14) -> str:
        return str(Quantity(value, self._first.unit).rounded(digits))


def _record(
    meter: Meter,
    text: str,
    value: float,
    rival: float | None = None,
    noise: float = 0.0,
    is_better: bool = False,
) -> e.Measured:
    digest = f"{count(meter.count, 'measurement')}: {text}" if text else ""
    return e.Measured(
        True, digest, value, rival, noise, is_better, meter.unit or "", meter.tree, meter.rewritten
    )
