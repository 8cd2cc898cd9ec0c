"""Other libraries' contextual policies, run on request from `contextual.py`.

This does not import steadyarm, so it also runs on an older Python for peers that need one. It reads
a pickled peer name and list of tasks, and prints each task's mean reward and µs per round.
"""

import json
import pickle
import random
import sys
import time
from functools import partial


def create_mabwiser(arm_count, first_context):
    from mabwiser.mab import MAB, LearningPolicy

    bandit = MAB(list(range(arm_count)), LearningPolicy.LinUCB(alpha=1.0, l2_lambda=1.0), seed=1)
    # It cannot predict before a fit, and a zero context changes no model.
    bandit.fit([0], [0], [[0.0] * len(first_context)])

    def run_round(context, rewards):
        row = [list(context.values())]
        arm = bandit.predict(row)
        bandit.partial_fit([arm], [rewards[arm]], row)
        return arm

    return run_round


def create_river(arm_count, _):
    from river.bandit import LinUCBDisjoint

    bandit, arms = LinUCBDisjoint(seed=1), list(range(arm_count))

    def run_round(context, rewards):
        arm = bandit.pull(arms, context=context)
        bandit.update(arm, context, rewards[arm])
        return arm

    return run_round


def create_vowpal_wabbit(options, arm_count, _):
    from vowpalwabbit import Workspace

    workspace, generator = Workspace(options.format(arm_count), quiet=True), random.Random(1)
    arms, actions = range(arm_count), [f"|a arm{arm}" for arm in range(arm_count)]
    has_action_features = "adf" in options

    def run_round(context, rewards):
        features = "|u " + " ".join(f"{key}:{value:.6g}" for key, value in context.items())
        example = [f"shared {features}", *actions] if has_action_features else features
        probabilities = workspace.predict(example)
        arm = generator.choices(arms, probabilities)[0]
        label = f":{-rewards[arm]}:{probabilities[arm]} "
        if has_action_features:
            example[arm + 1] = f"0{label}{actions[arm]}"
        else:
            example = f"{arm + 1}{label}{features}"
        workspace.learn(example)
        return arm

    return run_round


PEERS = {
    "MABWiser LinUCB": create_mabwiser,
    "river LinUCB": create_river,
    "VW SquareCB": partial(create_vowpal_wabbit, "--cb_explore_adf --squarecb -q ua"),
    "VW ε-greedy": partial(create_vowpal_wabbit, "--cb_explore {}"),
}


def run_task(create, contexts, rewards, max_seconds):
    """Return the mean reward and the CPU µs per round, of the rounds that fit in the time."""
    run_round, total, count = create(len(rewards[0]), contexts[0]), 0.0, 0
    start = time.process_time()
    for context, row in zip(contexts, rewards, strict=True):
        total, count = total + row[run_round(context, row)], count + 1
        if count % 16 == 0 and time.process_time() - start > max_seconds:
            break
    return total / count, 1e6 * (time.process_time() - start) / count


if __name__ == "__main__":
    name, tasks = pickle.load(sys.stdin.buffer)
    print(json.dumps([run_task(PEERS[name], *task) for task in tasks]))
