import numpy as np
import pytest

from steadyarm.features import FeatureScaler


def scale_values(values):
    scaler, context, scores = FeatureScaler([False, True]), np.zeros(2), []
    for value in values:
        scaler.transform(raw := np.array([1.0, value]), context)
        scaler.update(raw)
        scores.append(context[1])
    return np.array(scores)


@pytest.mark.parametrize(("mean", "deviation"), [(0, 1), (1.8e9, 60), (-3e-7, 1e-8)])
def test_scores_do_not_depend_on_the_unit(mean, deviation):
    scores = np.random.default_rng(1).normal(size=600)
    actual = scale_values(mean + deviation * scores)
    assert actual == pytest.approx(scale_values(scores), abs=1e-5)
    assert np.abs(actual - scores)[200:].mean() < 0.15


@pytest.mark.parametrize("constant_count", [0, 500])
@pytest.mark.parametrize("indices", [[0], [1], [0, 1, 2, 3], [150], range(20, 400, 50)])
def test_extreme_values_do_not_distort_later_scores(constant_count, indices):
    scores = np.random.default_rng(2).normal(size=400)
    values = scores.copy()
    values[indices] = 1e15
    actual = scale_values([0.0] * constant_count + values.tolist())
    assert np.abs(actual).max() <= 4
    assert np.median(np.abs(actual[constant_count:] - scores)[160:]) < 0.2


@pytest.mark.parametrize(("code", "mean", "deviation"), [(1e9, 0, 1), (-1e9, 0, 1), (999, 45, 12)])
@pytest.mark.parametrize("first_index", [0, 1, 9])
def test_a_frequent_code_does_not_enter_the_scale(code, mean, deviation, first_index):
    scores = np.random.default_rng(3).normal(size=400)
    is_code = np.arange(400) % 10 == first_index
    actual = scale_values(np.where(is_code, code, mean + deviation * scores))[200:]
    assert np.abs(actual - scores[200:])[~is_code[200:]].mean() < 0.15
    assert set(actual[is_code[200:]]) == {4 * np.sign(code)}


@pytest.mark.parametrize(("modes", "deviation"), [((40.7, -33.9), 0.05), ((10, 500), 1)])
def test_a_distant_second_mode_enters_the_scale(modes, deviation):
    random = np.random.default_rng(5)
    values = random.normal(np.where(np.arange(1500) % 5 < 4, *modes), deviation)
    assert np.corrcoef(scale_values(values)[1000:], values[1000:])[0, 1] ** 2 > 0.99


def test_the_scale_follows_a_lasting_change_of_unit():
    scores = np.random.default_rng(4).normal(size=600)
    actual = scale_values(scores * np.where(np.arange(600) < 30, 1, 1e6))
    assert np.abs(actual - scores)[400:].mean() < 0.15


def test_a_missing_value_is_the_mean():
    assert scale_values([1.0, 5.0, np.nan, 5.0]).tolist() == [0, 1, 0, 1]
