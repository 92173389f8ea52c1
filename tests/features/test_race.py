import numpy as np
import pytest

from graphfeed.features.race import LAPS, LONGEST_REST, Race


def run(race, costs, jobs, chunks):
    """The way of every chunk, when each takes the time that `costs` gives for its way."""
    dealt = []
    for _ in range(jobs):
        dealt.append(race.deal(chunks))
        race.report(dealt[-1], np.array([costs(way) for way in dealt[-1].tolist()]))
    return np.concatenate(dealt)


@pytest.mark.parametrize("chunks", [1, 2, 3, 256])
def test_the_fastest_way_gets_nearly_all_the_work(chunks):
    ways = run(Race([7, 3, 5]), {7: 100, 3: 90, 5: 95}.get, 20_000 // chunks, chunks)
    assert set(ways.tolist()) == {7, 3, 5}
    assert (ways == 3).mean() > 0.95


def test_chunks_that_were_interrupted_do_not_decide():
    rng, race = np.random.default_rng(0), Race([0, 1])
    run(race, lambda way: (90 + 10_000 * (rng.random() < 0.2)) if way else 100, 1, 2 * LAPS)
    assert race.winner == 1


def test_a_way_that_becomes_the_fastest_takes_over():
    race = Race([0, 1])
    run(race, [90, 100].__getitem__, 200, 2 * LAPS)
    assert race.winner == 0
    run(race, [100, 90].__getitem__, LONGEST_REST + 1, 2 * LAPS)
    assert race.winner == 1


def test_without_a_clock_the_first_way_wins():
    race = Race([4, 2, 1])
    run(race, lambda way: 0, 1, 3 * LAPS)
    assert race.deal(5).tolist() == [4] * 5
