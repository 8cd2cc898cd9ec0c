"""Conversion of older configs, agent arrays and auction arrays. No other module knows format 1.

Format 1 named each array by its attribute path, which does not tell a user's field from a built-in
one of the same name. So the conversion starts from the format 2 keys of the object being loaded.
"""

import re
from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyarm.core.errors import InputError
from steadyarm.jit.state import Arrays

# The format 1 attribute names for a segment of a key, in any class. Others keep their spelling.
_POLICY_NAMES = {
    "active_arms": "rota rotas",
    "acceptance_budget": "allowance",
    "available_arms": "offer",
    "base_pulls": "plays",
    "base_rounds": "plays",
    "beta": "optimism",
    "bonus": "allowance",
    "bound_slope": "climb",
    "committed_arm": "choice",
    "competitor_bound": "rival",
    "cursor": "turn",
    "direct_arms": "open_arms",
    "direct_count": "open_count",
    "draw_budget": "patience",
    "exploration_sampler": "_luck",
    "explored_count": "explored",
    "exponents": "debts",
    "failure_spreads": "loss_spreads",
    "failures": "losses",
    "inverse_probabilities": "inverses",
    "inverse_propensities": "inverse_chances",
    "is_complete": "whole",
    "known_budget": "told_credit",
    "level": "optimism",
    "level_slope": "rise",
    "level_slope_due": "rise_due",
    "lower_bounds": "lowers",
    "max_budget": "largest_budget",
    "max_count": "most",
    "max_lower": "highest_lower",
    "max_sweeps": "cap",
    "means": "centres",
    "min_count": "fewest",
    "min_mode": "least_peak",
    "min_upper": "lowest_upper",
    "normalizer": "level",
    "posterior": "race",
    "probabilities": "chances _chances",
    "propensity": "chance",
    "rate": "even_chance",
    "rate_growth": "speed_up",
    "repeating_base": "repeating",
    "reward_count": "rewards_seen",
    "reward_counts": "counts",
    "reward_sums": "totals",
    "round_count": "rounds",
    "skip_cost": "quiet_cost",
    "success_spreads": "win_spreads",
    "successes": "wins",
    "sweep_count": "sweeps",
    "threshold": "bar",
    "thresholds": "floors",
    "upper_bounds": "uppers",
    "values": "weights",
    "weighted_losses": "losses",
}
# Format 1 also held capability flags, values of fast-forwarding, and `steady`'s caches and alarm.
_DROPPED_POLICY_PATH = re.compile(
    r"(.*\.)?(needs_bounded_rewards|supports_changing_arms|leeway|drift|lowest|highest|odds\.\w+"
    r"|estimator\.alarm\.\w+)"
)
# The fields of `steady`'s estimator that belong to its format 1 algorithm.
_DROPPED_STEADY_PATH = re.compile(
    r"records\.\w+|premium|probing_cost|certainty|credit|waiting|probe_\w+|next_review|lately"
)
# Their defaults changed with that algorithm, so their values come from the policy's spec.
_STEADY_SETTING_KEY = re.compile(r"state/.*/(premium|exploration_cost)")
_RING_NAMES = {
    **{name: name for name in ("arms", "rewards", "notes", "sources", "states")},
    "propensities": "chances",
}
_JOINER_NAMES = {
    "closed_until": "closed",
    "applied_until": "turn",
    "success_count": "successes",
    "evicted_count": "crowded_out",
    "outcome_counts": "outcomes",
}
_COUNTER_NAMES = {"update_counts": "lessons", "reward_counts": "reported", "reward_sums": "totals"}
_SOURCE_NAMES = {
    "keys": "keys",
    "first_updates": "firsts",
    "decision_counts": "counts",
    "revoked_keys": "revoked",
}
_MECHANISM_NAMES = {"exploration_rate": "rate", "impressions": "shown"}
_EMPTY_AUCTION_HEADER: dict[str, Any] = {"added_experts": [], "spending_caps": {}}
# The keys that an older file must have, so that they must not default to the initial state.
_OLD_AUCTION_KEY = re.compile(r"state/(decisions/.*|mechanism/(?!is_normalized).*)")
_AUCTION_ENTRY_NAMES = {
    "times": "time",
    "prices": "price",
    "winners": "winner",
    "explored": "explored",
    "clicked": "clicked",
}

# The defaults of formats 1 and 2, and those of format 3.
_DEFAULTS = {
    "window": (1800.0, 86_400.0),
    "source_cap": (5, "auto"),
    "max_pending": (100_000, 100_000_000),
}


def migrate_agent_header(header: dict[str, Any], version: int) -> dict[str, Any]:
    """Convert to the current format. This also converts the config of a stored experiment."""
    header = rename_agent_header(header) if version == 1 else header
    return replace_old_defaults(header) if version <= 2 else header


def rename_agent_header(header: dict[str, Any]) -> dict[str, Any]:
    """Format 1 to format 2."""
    arms = dict((header := dict(header)).pop("roster"))
    arms["default_floor"] = arms.pop("usual_floor")
    return header | {"arms": arms}


def replace_old_defaults(header: dict[str, Any]) -> dict[str, Any]:
    """Format 2 to format 3. It did not record whether a setting was given or a default."""
    settings = {"out_of_range": "reject", **header["settings"]}
    settings |= {name: new for name, (old, new) in _DEFAULTS.items() if settings[name] == old}
    return header | {"settings": settings}


def migrate_agent_arrays(old: Mapping[str, NDArray[Any]], initial: Arrays) -> Arrays:
    """`initial` is the initial state of both copies of the policy, and of the random stream."""
    new = {key: value for key, value in initial.items() if _STEADY_SETTING_KEY.fullmatch(key)}
    keys = [key for key in initial if key not in new]
    for key, path in (("", "pilot"), ("settled/", "settled")):
        handle = _select(old, f"engine/desk.teacher.{path}.")
        policy = _select(handle, "policy.")
        for name in [name for name in policy if name.endswith("records.marked_totals")]:
            _convert_steady_estimator(policy, name.removesuffix("records.marked_totals"))
        new |= _rename(handle, f"state/{key}arms/", _COUNTER_NAMES)
        new |= _match_keys(policy, keys, f"{key}policy/", _POLICY_NAMES)
        if unknown := [name for name in policy if not _DROPPED_POLICY_PATH.fullmatch(name)]:
            raise InputError(f'The saved policy has the unknown field "{unknown[0]}".')
    new |= _match_keys(_select(old, "engine/random."), keys, "random/", _POLICY_NAMES)
    new |= _rename(_select(old, "engine/desk."), "state/rewards/", _JOINER_NAMES)
    decisions = _select(old, "engine/desk.decisions.")
    decision_names = _RING_NAMES | {"times": "times", "has_reward": "answered"}
    new |= _unroll_ring(decisions, "state/decisions/", decision_names)
    updates = _select(old, "engine/desk.teacher.lessons.")
    new |= _unroll_ring(updates, "state/updates/", _RING_NAMES)
    new |= _rename(_select(old, "sources/"), "state/sources/", _SOURCE_NAMES)
    return new | {
        "state/updates/is_enabled": np.array(len(updates["arms"]) > 0),
        "state/arms/decision_counts": old["engine/shown"],
    }


def migrate_auction_header(header: dict[str, Any], version: int) -> dict[str, Any]:
    """Formats 1 and 2 did not round prices."""
    if version >= 3:
        return header
    arguments = header["arguments"] | {"price_decimals": None}
    states = ["active"] * len(arguments["advertisers"])
    return header | {"arguments": arguments, "states": states, **_EMPTY_AUCTION_HEADER}


def migrate_auction_arrays(old: Arrays, version: int, initial: Arrays) -> Arrays:
    """Convert format 1 or 2 to format 3. `initial` is the auction's state before any round."""
    new = _rename_auction_arrays(old, initial) if version == 1 else dict(old)
    new.pop("state/mechanism/round_count", None)
    if "state/mechanism/is_normalized" in initial:
        new["state/mechanism/clicks"] = new["state/mechanism/ranking/weights"]
    new["state/advice/bits"] = bits = new.pop("state/decisions/agreements")
    explored = new["state/decisions/explored"]
    end = np.array(new["state/decisions/start"] + len(explored))
    for name in ("positions", "rates", "keys", "sources", "levels"):
        key = f"state/decisions/{name}"
        new[key] = np.full(len(explored), -1 if name == "sources" else 0, initial[key].dtype)
    if "state/decisions/advice_starts" in initial:
        width = len(bits) // max(int(explored.sum()), 1)
        new["state/decisions/advice_starts"] = width * (explored.cumsum() - explored)
    for name in ("impressions", "clicks"):
        new[f"state/accounts/{name}"] = new[f"state/accounts/{name}"].astype(np.int64)
    # The single charges were not kept, so the ledger starts with each advertiser's total.
    charges = new["state/accounts/charges"]
    charged = np.flatnonzero(charges)
    time = new["state/decisions/times"][-1] if len(explored) else 0.0
    opening = {"times": time, "kinds": 6, "advertisers": charged, "amounts": charges[charged]}
    for name, value in (opening | {"decisions": 0, "decision_times": 0, "keys": 0}).items():
        key = f"state/ledger/{name}"
        new[key] = np.full(len(charged), value, initial[key].dtype)
    new["state/accounts/charges"] = np.array(list(map(repr, charges.tolist())))
    added = {key: x for key, x in initial.items() if not _OLD_AUCTION_KEY.fullmatch(key)}
    return added | new | {"state/round_count": end, "state/mature_until": end}


def _rename_auction_arrays(old: Arrays, initial: Arrays) -> Arrays:
    """Format 1 to format 2."""
    entries = old["entries"]
    new = _match_keys(_select(old, "mechanism."), list(initial), "mechanism/", _MECHANISM_NAMES)
    new |= _rename(entries, "state/decisions/", _AUCTION_ENTRY_NAMES)
    impressions, clicks, charges = old["accounts"]
    return new | {
        "state/decisions/start": np.array(old["issued"] - len(entries)),
        "state/decisions/agreements": old["agreement"],
        "state/accounts/impressions": impressions,
        "state/accounts/clicks": clicks,
        "state/accounts/charges": charges,
    }


def _convert_steady_estimator(policy: Arrays, prefix: str) -> None:
    """Keep each arm's sums, as if its rewards had been spread evenly over the rounds."""
    old = _select(policy, prefix)
    for name in filter(_DROPPED_STEADY_PATH.fullmatch, old):
        del policy[prefix + name]
    sums, counts, reward_count = old["records.totals"], old["records.counts"], old["rewards_seen"]
    weights = reward_count / np.maximum(counts, 1.0)
    statistics = {
        "reward_sums": sums,
        "reward_counts": counts,
        "weighted_reward_sums": weights * sums,
        "weight_sums": weights * counts,
        "squared_weight_sums": weights**2 * counts,
        "arrivals": old["records.arrivals"],
        "last_arrivals": np.full(len(counts), reward_count),
        "last_refresh": reward_count,
    }
    policy |= {prefix + name: value for name, value in statistics.items()}


def _select(arrays: Mapping[str, NDArray[Any]], prefix: str) -> Arrays:
    return {key.removeprefix(prefix): x for key, x in arrays.items() if key.startswith(prefix)}


def _rename(old: Arrays | NDArray[Any], prefix: str, names: dict[str, str]) -> Arrays:
    return {prefix + key: old[name] for key, name in names.items()}


def _unroll_ring(old: Arrays, prefix: str, names: dict[str, str]) -> Arrays:
    start, end, capacity = int(old["start"]), int(old["end"]), len(old["arms"])
    if not 0 <= end - start <= capacity or any(len(old[x]) != capacity for x in names.values()):
        raise InputError(f'"{prefix}" has invalid bounds: {start=}, {end=}, {capacity=}.')
    slots = np.arange(start, end) % max(capacity, 1)
    columns = {key: column[slots] for key, column in _rename(old, prefix, names).items()}
    return columns | {prefix + "start": old["start"]}


def _match_keys(old: Arrays, keys: list[str], prefix: str, names: dict[str, str]) -> Arrays:
    """Move the array of each of the `keys` below `prefix` out of `old`, if it has one."""
    new = {}
    # Users' fields go first, so that a built-in key cannot claim one by an ambiguous name.
    for key in sorted(keys, key=lambda key: "@" not in key.rpartition("/")[2]):
        if not (path := key.partition("/")[2]).startswith(prefix):
            continue
        # The weights of Exp3 were fields of the policy, not a component.
        segments = re.sub(r"(^|/)weights/", r"\1", path.removeprefix(prefix)).split("/")
        options = [[*names.get(each, "").split(), each.removeprefix("@")] for each in segments]
        if matches := [name for name in map(".".join, product(*options)) if name in old]:
            new[key] = old.pop(matches[0])
    return new
