"""A plugin: steadyarm audit examples/headlines.csv --plugin examples/external.py --policy mine"""

import random

import steadyarm as sa


class EpsilonGreedy:
    def __init__(self, arm_count, seed):
        self.random = random.Random(seed)
        self.counts, self.means = [0] * arm_count, [0.0] * arm_count

    def select_arm(self):
        if self.random.random() < 0.1:
            return self.random.randrange(len(self.means))
        return self.means.index(max(self.means))

    def update(self, arm, reward):
        self.counts[arm] += 1
        self.means[arm] += (reward - self.means[arm]) / self.counts[arm]


mine = sa.ExternalPolicy(EpsilonGreedy)
