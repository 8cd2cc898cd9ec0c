"""The live agent's source model, with a lower limit on the weight of one source."""

import math

from steadyarm.core.compiled import Floats, ShortFloats, ShortFloatTable, noinline
from steadyarm.inference.source_model import GROUP_COUNT, SourceModel, count_visits

# A source may always weigh this multiple of the median source's visits.
_MEDIAN_MULTIPLE = 4.0
# Fresh identities can lower the median at will. So the limit also applies to at most this many
# sources, or else removes at most this share of all weight.
_MAX_LIMITED_SOURCES, _MAX_REMOVED_SHARE = 32, 0.45
_BIN_COUNT = 64


class StrictSourceModel(SourceModel):
    """An agent lets a source earn several rewards, but one exploration click can pick a winner."""

    @noinline
    def fit(
        self, rows: ShortFloatTable, evidence: ShortFloats, anonymous: Floats, exposures: Floats
    ) -> None:
        super().fit(rows, evidence, anonymous, exposures)
        # The sources and their visits, by the exponent of the power of 2 that is not below those.
        counts, sums = self.histogram[:_BIN_COUNT], self.histogram[_BIN_COUNT : 2 * _BIN_COUNT]
        self.histogram[:] = 0.0
        sums[0] = anonymous[:GROUP_COUNT].sum()
        for source in range(len(rows)):
            if evidence[source] < self.threshold:
                visits = count_visits(rows, source)
                exponent = max(math.frexp(visits * (1.0 - 1e-9))[1], 0)
                counts[exponent] += 1.0
                sums[exponent] += visits
        exponent, allowance = _BIN_COUNT - 1, _MAX_REMOVED_SHARE * sums.sum()
        limited_count = limited_weight = 0.0
        while 2.0 ** (exponent - 1) >= _MEDIAN_MULTIPLE * self.median_visits:
            # Halving the limit halves the weight of every source that it then applies to.
            limited_count += counts[exponent]
            limited_weight = 0.5 * (limited_weight + sums[exponent])
            allowance -= limited_weight
            if limited_count > _MAX_LIMITED_SOURCES and allowance < 0.0:
                break
            exponent -= 1
        self.max_weight = 2.0**exponent

    def _fit_rates(
        self, rows: ShortFloatTable, evidence: ShortFloats, anonymous: Floats, exposures: Floats
    ) -> None:
        """Always test clicks. Otherwise fresh identities could make not clicking suspicious."""
        super()._fit_rates(rows, evidence, anonymous, exposures)
        for group in range(GROUP_COUNT if self.is_flipped else 0):
            self.rates[group] = max(1.0 - self.rates[group], 0.5)
        self.is_flipped = False
