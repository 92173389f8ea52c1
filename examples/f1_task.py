"""The question for the Formula 1 examples, its score, and two answers that use no graph.

Will a driver fail to finish a race in the next 30 days? This follows the task `driver-dnf` of
RelBench (Robinson et al., 2024), in which every status but 1, "Finished", counts as a failure.
"""

import argparse
import bisect
import csv
from collections import defaultdict
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import torch
from scipy.stats import mannwhitneyu

VALID_FROM, TEST_FROM = date(2005, 1, 1), date(2010, 1, 1)
WINDOW = timedelta(days=30)


def rows_of(path):
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def starts(folder):
    """Each start in a race as `(driver, day, whether it failed)`, in order."""
    days = {row["raceId"]: date.fromisoformat(row["date"]) for row in rows_of(folder / "races.csv")}
    results = rows_of(folder / "results.csv")
    return sorted((int(r["driverId"]), days[r["raceId"]], r["statusId"] != "1") for r in results)


def questions(folder):
    """`(driver, day, answer)` for every thirtieth day, and each driver who races in its window."""
    answers = defaultdict(bool)
    for driver, day, failed in starts(folder):
        answers[driver, day - (day - VALID_FROM) % WINDOW] |= failed
    return [(driver, day, int(failed)) for (driver, day), failed in answers.items()]


def write_training_table(folder, path):
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows([("driverId", "date", "dnf"), *questions(folder)])


def auroc(scores, labels):
    """The chance that a failure has a higher score than a finish."""
    scores, failed = np.asarray(scores), np.asarray(labels) == 1
    return mannwhitneyu(scores[failed], scores[~failed]).statistic / failed.sum() / (~failed).sum()


def from_own_row(folder, asked):
    """A logistic regression on what the table of drivers tells: age and nationality."""
    drivers = {int(row["driverId"]): row for row in rows_of(folder / "drivers.csv")}
    nations = sorted({row["nationality"] for row in drivers.values()})

    def features(driver, day):
        decades = (day - date.fromisoformat(drivers[driver]["dob"])).days / 3652 - 3
        return [decades, decades**2, *(drivers[driver]["nationality"] == n for n in nations)]

    x = torch.tensor([features(driver, day) for driver, day, _ in asked])
    y, past = torch.tensor([(float(failed), day < VALID_FROM) for _, day, failed in asked]).T
    torch.manual_seed(0)
    model = torch.nn.Linear(x.shape[1], 1)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05, weight_decay=1e-3)
    for _ in range(300):
        optimizer.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(model(x)[:, 0], y, past).backward()
        optimizer.step()
    return model(x)[:, 0].detach().numpy()


def from_recent_races(folder, asked, races=10):
    """A feature written by hand: the share of the driver's latest starts that failed."""
    known, scores = starts(folder), []
    for driver, day, _ in asked:
        first, end = (bisect.bisect_left(known, key) for key in ((driver,), (driver, day)))
        failures = [failed for *_, failed in known[first:end][-races:]]
        scores.append((sum(failures) + 1) / (len(failures) + 1))
    return np.array(scores)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the nine tables")
    folder = parser.parse_args().data
    asked = questions(folder)
    labels, tested = np.array([(failed, day >= TEST_FROM) for _, day, failed in asked]).T
    for baseline in (from_own_row, from_recent_races):
        scores = baseline(folder, asked)
        print(
            f"test AUROC {baseline.__name__}: {auroc(scores[tested == 1], labels[tested == 1]):.1%}"
        )


if __name__ == "__main__":
    main()
