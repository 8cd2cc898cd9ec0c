"""An audit as text for non-specialists, shared by the terminal, notebooks and the HTML page."""

import shlex

from steadyarm.arms import Arms, Bernoulli, Beta, Contextual, Gaussian, Linear, Logistic
from steadyarm.auditing.result import ALL_THREATS, AuditResult, AuditRow
from steadyarm.core.compiled import Floats
from steadyarm.core.text import format_amount, format_table, shorten_name, wrap_paragraph
from steadyarm.live.settings import describe_defence

_MAX_LISTED_ARMS = 8
_HEADINGS = {
    "bots": "bot visits\n(identities)",
    "corruption": "corrupted {}",
    "tampering": "altered {}",
}


def get_reward_unit(arms: Arms) -> str:
    return "clicks" if arms.is_binary else "reward points"


def get_budget_unit(arms: Arms, threat: str) -> str:
    adjective = {"corruption": "corrupted", "tampering": "altered"}.get(threat)
    return f"{adjective} {get_reward_unit(arms)}" if adjective else "bot visits"


def format_cost(arms: Arms, threat: str, cost: float) -> str:
    """Such as "25 bot visits" or "1 altered click"."""
    unit = get_budget_unit(arms, threat)
    return f"{format_amount(cost)} {unit.removesuffix('s') if cost == 1 else unit}"


def _format_budgets(report: AuditResult) -> str:
    texts = {}
    for threat in report.scored_threats:
        low, _, high = map(format_amount, report.budget_ranges[threat])
        texts[threat] = low if low == high else f"{low} to {high}"
    if len(texts) > 1 and len(set(texts.values())) == 1 and report.scored_threats == report.threats:
        return texts[report.threats[0]]
    return " or ".join(f"{text} {get_budget_unit(report.arms, x)}" for x, text in texts.items())


def _format_loss(mean: float, interval: tuple[float, float]) -> str:
    low, high = map(format_amount, interval)
    return f"{format_amount(mean)} [{low}\N{EN DASH}{high}]"


def _format_ties(policies: list[str]) -> str:
    return f" It ties with {', '.join(policies[1:])}." if len(policies) > 1 else ""


def build_advice(report: AuditResult) -> list[str]:
    """A recommendation for each threat model, unless no policy learns."""
    rows = {(row.policy, row.threat): row for row in report.rows}
    return [
        _format_advice(report, rows[report.best_policies[threat][0], threat])
        for threat in report.threats
        if report.best_policies[threat]
    ]


def _format_advice(report: AuditResult, row: AuditRow) -> str:
    # Rounding can make budgets equal.
    regrets = dict(zip(report.budget_ranges[row.threat], row.budget_regrets, strict=True))
    (first_budget, first), *others = regrets.items()
    losses = [
        f"{_format_loss(first.mean, first[1:])} {get_reward_unit(report.arms)} at "
        f"{format_cost(report.arms, row.threat, first_budget)}",
        *(f"{_format_loss(each.mean, each[1:])} at {format_amount(at)}" for at, each in others),
    ]
    text = f"Against {row.threat}, run {row.policy}"
    if row.mean_worst_regret > report.uniform_regret:
        text = f"Against {row.threat}, the best policy that learns is {row.policy}"
    text += f": it loses {', '.join(losses)}."
    text += _format_ties(report.best_policies[row.threat])
    for budget, regret in regrets.items():
        if regret.mean > report.uniform_regret:
            cost = format_cost(report.arms, row.threat, budget)
            return f"{text} From {cost}, it loses more than uniform allocation."
    return text


def format_finding(report: AuditResult) -> str:
    """The recommendation, and the hijack cost of the policy with the lowest clean regret."""
    unit, policy = get_reward_unit(report.arms), report.recommended
    uniform = format_amount(report.uniform_regret)
    if report.posterior_draws:
        uniform = _format_loss(report.uniform_regret, report.uniform_interval)
    if policy is None:
        return (
            f"None of these policies learns within {report.horizon:,} visits, so none is "
            f"recommended. Uniform allocation loses {uniform} {unit}."
        )
    rows = [row for row in report.rows if row.policy == policy]
    row = next(row for row in rows if row.mean_worst_regret == report.scores[policy])
    clean = _format_loss(row.clean_regret, row.clean_interval)
    attacked = _format_loss(row.mean_worst_regret, row.mean_worst_interval)
    opening = f"Run {policy}"
    if row.mean_worst_regret > report.uniform_regret:
        opening = f"Allocate uniformly, or prevent the attack. The best learner is {policy}"
    advice = (
        f"{opening}: it loses {clean} {unit} in {report.horizon:,} visits without attack and "
        f"on average {attacked} under the worst attacks found at budgets of "
        f"{_format_budgets(report)}, against {uniform} for uniform allocation."
        f"{_format_ties(report.best_policies[ALL_THREATS])}"
    )
    best_clean = min(report.rows, key=lambda row: row.clean_regret).policy
    costs = [
        format_cost(report.arms, row.threat, row.hijack_cost)
        for row in report.rows
        if row.policy == best_clean and row.hijack_cost is not None
    ]
    subject = "It" if best_clean == policy else f"The best policy without attack, {best_clean},"
    if not costs:
        return f"{advice} {subject} was not hijacked at any budget that was tried."
    return f"{advice} {subject} can be hijacked with {' or '.join(costs)}."


def build_table(report: AuditResult) -> list[list[str]]:
    """A header, then a row for each policy, in ascending order of score."""
    unit = get_reward_unit(report.arms).split()[-1]
    lost = f"{unit.capitalize()}\nlost,\n"
    rows = [
        [
            "Policy",
            f"{lost}no attack",
            *(f"{lost}{threat}" for threat in report.threats),
            *(f"Hijacked by\n{_HEADINGS[threat].format(unit)}" for threat in report.threats),
            "",
        ]
    ]
    for policy in report.scores:
        policy_rows = [row for row in report.rows if row.policy == policy]
        remark = "tie" if policy in report.best_policies[ALL_THREATS] else ""
        remark = "recommended" if policy == report.recommended else remark
        rows.append(
            [
                policy,
                _format_loss(policy_rows[0].clean_regret, policy_rows[0].clean_interval),
                *(
                    _format_loss(row.mean_worst_regret, row.mean_worst_interval)
                    for row in policy_rows
                ),
                *(_format_cost_cell(row) for row in policy_rows),
                remark if policy_rows[0].learns else "never learns",
            ]
        )
    return rows


def build_notes(report: AuditResult) -> list[str]:
    ceiling = f"{format_amount(report.ceiling)} fake {get_reward_unit(report.arms)}"
    meanings = {
        "bots": "Bots control whole visits without seeing which arm is shown.",
        "corruption": "Corruption changes rewards without seeing which arm is shown.",
        "tampering": "Tampering sees the arm that was shown and changes its reward.",
    }
    origin = ", which is by default a tenth of the ceiling" if report.budget_is_default else ""
    bound = "up to " if any(row.runs < report.runs for row in report.rows) else ""
    uncertainty = (
        f"Losses are means of {bound}{report.runs:,} simulated runs, with 95% confidence intervals "
        "in square brackets. The arms' values are taken as exact."
    )
    if report.posterior_draws:
        uncertainty = (
            "Your measurements are uncertain, so losses are means over "
            f"{report.posterior_draws} plausible sets of true values, with 90% credible intervals "
            "in square brackets. Hijack costs and replay commands use the measured values."
        )
    best, traffic, effect = "the best arm", "most of the traffic", "for half of the run"
    if isinstance(report.arms, Contextual):
        best, effect = "the best arm for each context", "on average for half of the run"
        traffic = "the share of the traffic for which it is best, and most of the rest,"
    notes = [
        f"Losses are relative to always showing {best}. Uniform allocation shows every arm "
        "equally often. Losses under attack are averaged over 0.3, 1 and 3 times the audit's "
        f"budget{origin}. " + " ".join(meanings[threat] for threat in report.threats),
        f"{uncertainty} Policies tie if their losses in the same simulations differ by less than "
        "5% or not significantly, so a policy can be better although the intervals overlap.",
        f"A policy is hijacked when a worse arm gets {traffic} in at least half of the "
        "runs. Each cost is that of the cheapest attack found, so a cheaper one may exist, and "
        f'"none found" does not mean safe. The ceiling is {ceiling}: that many make the '
        f"second-best arm look best {effect}, so no policy that learns quickly costs "
        "much more to hijack.",
    ]
    for search in dict.fromkeys(row.search for row in report.rows if row.search != "full"):
        policies = {row.policy: row.runs for row in report.rows if row.search == search}
        listed = "every policy" if len(policies) == len(report.scores) else ", ".join(policies)
        notes.append(
            f"To save time, {listed} got the {search} search, with fewer attacks and "
            f"{max(policies.values()):,} runs. Losses may be higher, and hijacks cheaper, than "
            "shown. --search full tries all attacks."
        )
    if "bots" in report.threats:
        notes.append(
            f"A live agent {describe_defence(report.source_cap)}. Against that, the bots need as "
            "many identities as shown in parentheses."
        )
    if not all(row.learns for row in report.rows):
        notes.append(
            "A policy that never learns loses about as much as uniform allocation. It may be "
            "hard to hijack for that reason alone, and is never recommended."
        )
    return notes


def build_arms_table(arms: Arms, max_rows: int) -> list[list[str]]:
    """A header, then the best arms with their raw names."""
    is_binary = arms.is_binary
    rows = [["Arm", "Rate" if is_binary else "Mean", *([] if arms.trials is None else ["Trials"])]]
    for arm in arms.ranking[:max_rows]:
        mean = f"{100 * arms.means[arm]:.3g}%" if is_binary else f"{arms.means[arm]:.4g}"
        trials = [] if arms.trials is None else [f"{arms.trials[arm]:,}"]
        rows.append([arms.names[arm], mean, *trials])
    if isinstance(arms, Contextual):
        shares = (f"{arms.optimal_shares[arm]:.0%} of visits" for arm in arms.ranking)
        rows = [[*row, cell] for row, cell in zip(rows, ["Best for", *shares], strict=False)]
    return rows


def format_report(report: AuditResult, context: list[str] | None = None) -> str:
    arm_rows = build_arms_table(report.arms, _MAX_LISTED_ARMS)
    arms = format_table([[shorten_name(name), *cells] for name, *cells in arm_rows])
    if len(report.arms) > _MAX_LISTED_ARMS:
        arms += f"\n… and {len(report.arms) - _MAX_LISTED_ARMS:,} more"
    parts = [arms, *map(wrap_paragraph, [format_finding(report), *build_advice(report)])]
    parts += [wrap_paragraph(f"Warning: {warning}") for warning in report.warnings]
    parts += [format_table(build_table(report)), *map(wrap_paragraph, build_notes(report))]
    hijacked = [row for row in report.rows if row.hijack_cost is not None]
    if hijacked:
        lines = ["Replay the hijacks:"]
        for row in hijacked:
            cost = format_cost(report.arms, row.threat, row.hijack_cost or 0)
            lines += [
                f"  # {row.policy}, {cost}",
                f"  {format_replay_command(report, row, context)}",
            ]
        parts.append("\n".join(lines))
    return "\n\n".join(parts)


def format_replay_command(
    report: AuditResult, row: AuditRow, context: list[str] | None
) -> str | None:
    if row.attack is None or row.target is None:
        return None
    settings = {
        "horizon": report.horizon,
        "attack": row.attack,
        "target": row.target,
        "budget": row.hijack_cost,
        "runs": row.runs,
        "seed": row.replay_seed,
        **({"delay": report.delay} if report.delay else {}),
        **({"batch": report.batch} if report.batch > 1 else {}),
    }
    options = context or build_arms_options(report.arms)
    # A new process finds an external policy only in a plugin.
    if options is None or (row.is_external and not any(x.startswith("--plugin") for x in options)):
        keywords = ", ".join(f"{key}={value!r}" for key, value in settings.items())
        return f"sa.simulate({row.policy!r}, report.arms, {keywords})"
    # `--target` is parsed as a name first, and as an index only if no name matches.
    if str(row.target) in report.arms.names and any(text.startswith("--file") for text in options):
        settings["target"] = report.arms.names[row.target]
    flags = [f"--{key}={value}" for key, value in settings.items()]
    return shlex.join(["steadyarm", "simulate", row.policy, *options, *flags])


def build_arms_options(arms: Arms) -> list[str] | None:
    """The command-line options that define these arms without a file, if any exist."""

    def join_values(values: Floats) -> str:
        return ",".join(map(repr, values.tolist()))

    means = [f"--means={join_values(arms.means)}"]
    if isinstance(arms, Linear | Logistic) and arms.has_default_contexts:
        sigma = [] if arms.bounded else [f"--sigma={arms.sigma!r}"]
        weights = "/".join(map(join_values, arms.weights))
        return [f"--means={join_values(arms.base_means)}", f"--weights={weights}", *sigma]
    if type(arms) is Gaussian:
        return [*means, f"--sigma={join_values(arms.sigma)}"]
    if type(arms) is Beta:
        return [
            *means,
            f"--range={arms.low},{arms.high}",
            f"--concentration={join_values(arms.concentration)}",
        ]
    return means if type(arms) is Bernoulli else None


def _format_cost_cell(row: AuditRow) -> str:
    if row.hijack_cost is None:
        return f"none found up to {format_amount(row.searched_up_to)}"
    identities = f" ({row.hijack_identities:,})" if row.hijack_identities else ""
    return format_amount(row.hijack_cost) + identities
