import pytest
from publishers import KINDS, winners_of_a_race


@pytest.mark.parametrize("name", KINDS)
def test_of_writers_that_start_together_one_wins(tmp_path, server, name):
    (write, read), options = KINDS[name], {"storage_options": server.options}
    url = f"{server.url}/out"
    assert winners_of_a_race(write, url, tmp_path, **options) == [read(url, **options)]
    winners = winners_of_a_race(write, url, tmp_path, overwrite=True, **options)
    assert read(url, **options) in winners
