"""Standardizes numbers by running statistics that no single value can distort for long."""

import math

import numpy as np

from steadyarm.core.compiled import Compiled, Flags, FloatCube, Floats, Ints, cold
from steadyarm.core.schema import stored

#: A feature is clipped to this many standard deviations from its mean.
MAX_DEVIATIONS = 4.0
#: A value beyond this many deviations is an outlier, which does not enter the statistics. A real
#: second mode, such as another city's latitude, can be thousands of deviations away.
OUTLIER_DEVIATIONS = 10_000.0

# The same for 99, 999 and so on, which are the usual codes for an unknown value.
_CODE_DEVIATIONS = 50.0
# The columns of Welford's algorithm.
_COUNT, _MEAN, _SQUARES = range(3)
_OLD, _NEW = range(2)
_MIN_WINDOW = 8
# A window tells outliers from this many samples. So many outliers in a row are a change of level.
_MIN_OUTLIER_SAMPLES, _MAX_OUTLIER_RUN = 4, 16
# An outlier has entered the older window if its variance is this many times that of the newer.
_MAX_VARIANCE_RATIO = 256.0
# After this many values of a feature, a falling share of them is sampled.
_FULL_SAMPLE_COUNT = 2048
# A constant feature counts as this many samples, so that its first change cannot persist.
_MAX_CONSTANT_SAMPLES = 16
# The inverse deviation of a constant feature, at which any other value is clipped.
_CONSTANT_GAIN = 1e100


class FeatureScaler(Compiled):
    """A value is clipped before it enters the statistics, which bounds its influence.

    Clipping alone fails once a sixteenth of the values are extreme, so outliers are skipped. The
    first values cannot be tested, because no scale is known. So each feature has two windows of
    samples. The older is dropped whenever the number of samples has doubled, or if it has outliers.

    Args:
        is_numeric: the features to standardize. The others are copied.
    """

    is_numeric: Flags = stored("is_numeric")
    means: Floats = stored("means")
    gains: Floats = stored("inverse_deviations", minimum=0)
    limits: Floats = stored("limits", minimum=0, maximum=MAX_DEVIATIONS)
    value_counts: Ints = stored("value_counts", minimum=0)
    sample_counts: Ints = stored("sample_counts", minimum=0)
    #: The value count at which the next sample is taken.
    next_samples: Ints = stored("next_samples", minimum=0)
    #: By feature, window and column. The first window includes the second.
    windows: FloatCube = stored("windows")

    def __init__(self, is_numeric: Flags) -> None:
        count = len(is_numeric)
        self.is_numeric, self.windows = np.array(is_numeric, np.bool_), np.zeros((count, 2, 3))
        self.means, self.gains, self.limits = np.zeros((3, count))
        self.value_counts, self.sample_counts, self.next_samples = np.zeros((3, count), np.int64)

    def transform(self, raw: Floats, context: Floats) -> None:
        """Write the features into `context`. A missing number, or one beyond `raw`, is 0."""
        for index in range(len(context)):
            value = raw[index] if index < len(raw) else math.nan
            if self.is_numeric[index]:
                limit, value = self.limits[index], (value - self.means[index]) * self.gains[index]
                if not abs(value) <= limit:
                    value = 0.0 if math.isnan(value) else math.copysign(limit, value)
            context[index] = value if index < len(raw) else 0.0

    def update(self, raw: Floats) -> None:
        """Call this once for each decision, after `transform`."""
        for index in range(len(raw)):
            if self.is_numeric[index] and not math.isnan(raw[index]):
                self.value_counts[index] += 1
                if self.value_counts[index] >= self.next_samples[index]:
                    self._add_sample(index, raw[index])

    def _add_sample(self, index: int, value: float) -> None:
        windows, seen = self.windows[index], self.value_counts[index]
        score = (value - self.means[index]) * self.gains[index]
        is_ordinary = 0.0 < abs(score) <= MAX_DEVIATIONS and not _is_outlier(windows[_NEW], value)
        if is_ordinary:
            self.next_samples[index] = seen + 1 + seen // _FULL_SAMPLE_COUNT
        sample = value if is_ordinary else self._limit_sample(index, value)
        if math.isnan(sample):
            return
        count = self.sample_counts[index] = self.sample_counts[index] + 1
        for window in range(2):
            step = sample - windows[window, _MEAN]
            windows[window, _COUNT] += 1.0
            windows[window, _MEAN] += step / windows[window, _COUNT]
            windows[window, _SQUARES] += step * (sample - windows[window, _MEAN])
        if count >= _MIN_WINDOW and count & (count - 1) == 0:
            for column in range(3):
                windows[_OLD, column], windows[_NEW, column] = windows[_NEW, column], 0.0
        self._set_scale(index)

    @cold
    def _limit_sample(self, index: int, value: float) -> float:
        """The value that enters the statistics, or NaN if none does."""
        old, new = self.windows[index, _OLD], self.windows[index, _NEW]
        is_inflated = (
            old[_SQUARES] * new[_COUNT] > _MAX_VARIANCE_RATIO * new[_SQUARES] * old[_COUNT]
        )
        if is_inflated and _is_outlier(new, value):
            for column in range(3):
                old[column] = new[column]
            self._set_scale(index)
        seen, mean, gain = self.value_counts[index], self.means[index], self.gains[index]
        is_constant = not 0.0 < gain < _CONSTANT_GAIN
        if is_constant and value == mean and self.sample_counts[index] >= _MAX_CONSTANT_SAMPLES:
            self.value_counts[index] -= 1
            return math.nan
        # An outlier leaves the next sample due, which counts the outliers in a row.
        if not _is_outlier(old, value):
            self.next_samples[index] = seen + 1 + seen // _FULL_SAMPLE_COUNT
        elif seen < self.next_samples[index] + _MAX_OUTLIER_RUN:
            return math.nan
        if is_constant:
            return value
        return float(min(max(value, mean - MAX_DEVIATIONS / gain), mean + MAX_DEVIATIONS / gain))

    def _set_scale(self, index: int) -> None:
        window = self.windows[index, _OLD]
        size, squares = window[_COUNT], window[_SQUARES]
        is_constant = squares * _CONSTANT_GAIN**2 <= size
        self.means[index] = window[_MEAN]
        self.gains[index] = _CONSTANT_GAIN if is_constant else math.sqrt(size / squares)
        self.limits[index] = math.sqrt(size) if size < MAX_DEVIATIONS**2 else MAX_DEVIATIONS


def _is_outlier(window: Floats, value: float) -> bool:
    """A constant window has no scale, and so no outliers."""
    count, mean, squares = window[_COUNT], window[_MEAN], window[_SQUARES]
    distance = (value - mean) ** 2 * count
    if distance <= _CODE_DEVIATIONS**2 * squares or squares <= 0.0 or count < _MIN_OUTLIER_SAMPLES:
        return False
    power = 10.0 ** math.floor(math.log10(abs(value) + 1.0) + 0.5)
    is_code = power >= 100.0 and abs(value) + 1.0 == power
    return bool(is_code or distance > OUTLIER_DEVIATIONS**2 * squares)
