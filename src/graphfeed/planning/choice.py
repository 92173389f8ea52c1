"""Splitting the budgets, and choosing how each feature is read. Only arithmetic happens here."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

from graphfeed._util.aliases import Array
from graphfeed.errors import PlanError
from graphfeed.features.row_readers import DISK_REQUEST, Reads
from graphfeed.features.work import least_buffer
from graphfeed.io.direct import PAGE, padded
from graphfeed.planning import kept
from graphfeed.planning.packs import blocks_for
from graphfeed.planning.planned_feature import Feature
from graphfeed.planning.row_cache import RowCache
from graphfeed.planning.survey import Usage, distinct_rows, share_memory
from graphfeed.planning.windows import Shape

BLOCK_BYTES = 2 << 20
DISK_BUFFERS, SERVER_BUFFERS = 64 << 20, 256 << 20
RUN_BYTES = 512  # of Python objects
#: The passes that kept packs are expected to serve, and over which their making is spread.
PASSES = 20
#: The share of the disk that a window may take. The rest lets a scan run ahead of training.
WINDOW_SHARE = 0.95
#: A window grows until its packs cost this many scans; after that it would only start later.
WINDOW_SCANS, LEAST_WINDOW = 2, 8
_WINDOW_MEMORY = (1 / 32, 1 / 16, 3 / 32, 1 / 8, 3 / 16, 1 / 4, 3 / 8, 1 / 2, 3 / 4, 1)


class Budgets(NamedTuple):
    memory: int
    disk: int
    #: How many processes draw on `disk`, and whether they can share kept packs.
    ranks: int
    shared: bool
    #: The part of `memory` that is for buffers, and of that, one batch's for one feature.
    buffers: int
    lane_memory: int


class Batches(Protocol):
    """The loader's batches, each as the rows that it asks of each feature's reader."""

    #: Whether the survey sees every batch that will ever come.
    complete: bool
    #: Whether batches can be read ahead of a pass.
    foreseeable: bool
    #: How many `survey` gives, and how many this process gets in a pass; None if unknown.
    surveyed: int | None
    steps: int | None

    def survey(self) -> Iterable[dict[Feature, Array]]: ...

    def probe(self) -> Iterable[dict[Feature, Array]]:
        """A few batches. Unless `complete`, they are ones that the survey did not see."""


class Demand(NamedTuple):
    """What a mean batch asks of one feature."""

    used: float
    missing: float
    direct: Reads


@dataclass
class Choice:
    """The `packed` features have windows if there is a `shape`, and otherwise kept packs."""

    demands: dict[Feature, Demand]
    packed: list[Feature] = field(default_factory=list)
    block: int = 0
    #: For kept packs, a bound on each feature's file.
    sizes: dict[Feature, int] = field(default_factory=dict)
    shape: Shape | None = None
    window_memory: int = 0
    #: The `disk` at which packs would be kept, if they are not and that would pay.
    keeping_bytes: int = 0


def buffer_bytes(features: list[Feature], memory: int, lanes: int) -> tuple[int, int]:
    """Half serves the scan and its writes, and half the reads of `lanes` batches at once.

    It returns the whole, and the share of one batch's reads of one feature.
    """
    widest, readers = max(feature.width for feature in features), lanes * len(features)
    least = 2 * least_buffer(widest) * max(2, readers)
    if memory < least:
        raise PlanError(
            f"memory={memory:,} is too small for the read buffers. "
            f"The smallest that works is memory={least}."
        )
    # From a server, long requests save more time than the rows that their memory could cache.
    remote = any(feature.reader.remote for feature in features)
    wanted = min(memory // 2, SERVER_BUFFERS) if remote else min(memory // 8, DISK_BUFFERS)
    return max(least, wanted), max(least, wanted) // 2 // readers


class Chooser:
    """`choose` leaves each feature with its cache, still empty."""

    def __init__(
        self, usages: dict[Feature, Usage], batches: Batches, steps: int, budgets: Budgets
    ) -> None:
        self._usages, self._batches, self._budgets = usages, batches, budgets
        self._steps, self._spare = max(1, steps), budgets.memory - budgets.buffers

    def choose(self) -> Choice:
        demands = self._set_caches(self._spare)
        direct = Choice(demands)
        needy = [feature for feature, demand in demands.items() if demand.missing]
        if not needy or not self._batches.foreseeable:
            return direct
        block = self._block(needy, demands)
        keeping = self._kept(demands, needy, block)
        least = self._budgets.ranks * block * self._largest_blocks(needy, block)
        if keeping is not None:
            private = not self._budgets.shared or any(f.identity is None for f in keeping.packed)
            size = sum(keeping.sizes.values()) * (self._budgets.ranks if private else 1)
            if size <= self._budgets.disk:
                return keeping
            least, direct.keeping_bytes = min(least, size), size
        if not self._budgets.disk:
            return direct
        if self._budgets.disk < least:
            raise PlanError(
                f"disk={self._budgets.disk:,} is too small for one batch's packs. The smallest "
                f"that works is disk={least}; disk=0 does without packs."
            )
        choice = self._windows(demands, needy, block) or direct
        return replace(choice, keeping_bytes=direct.keeping_bytes)

    def _sizes(self, memory: int) -> dict[Feature, int]:
        usages, widths = list(self._usages.values()), [f.width for f in self._usages]
        sizes = share_memory(usages, widths, memory, self._batches.complete)
        return dict(zip(self._usages, sizes, strict=True))

    def _set_caches(self, memory: int) -> dict[Feature, Demand]:
        for feature, size in self._sizes(memory).items():
            usage = self._usages[feature]
            feature.cache = RowCache(usage.counts, usage.histogram, size, feature.width)
        totals = {feature: [0.0] * 4 for feature in self._usages}
        for batch in self._batches.probe():
            for feature, rows in batch.items():
                missing = feature.cache.split(rows).missing
                used = len(distinct_rows(rows, feature.reader.rows))
                direct = feature.reader.estimate(missing, self._budgets.lane_memory)
                found = used, len(missing), *direct
                totals[feature] = [a + b for a, b in zip(totals[feature], found, strict=True)]
        return {feature: self._demand(feature, *totals[feature]) for feature in totals}

    def _demand(self, feature: Feature, uses: float, misses: float, *direct: float) -> Demand:
        usage = self._usages[feature]
        used, missing = usage.uses / usage.batches, self._missing(feature, feature.cache.size)
        if not self._batches.complete and uses:
            missing = used * misses / uses  # the survey's own batches would flatter the cache
        if not misses:  # the probes tell nothing, so each row is taken for a request
            direct, misses = (feature.width, feature.width + DISK_REQUEST), 1
        return Demand(used, missing, Reads(*(each * missing / misses for each in direct)))

    def _missing(self, feature: Feature, cached: int) -> float:
        usage = self._usages[feature]
        return (usage.uses - usage.hits(cached)) / usage.batches

    def _block(self, needy: list[Feature], demands: dict[Feature, Demand]) -> int:
        """Large enough for the disk's full rate, and small enough for a run to waste little."""
        run = max(demands[feature].missing * feature.width for feature in needy)
        widest = max(feature.width for feature in needy)
        wanted = min(BLOCK_BYTES, run // 16, self._spare // 256)
        size = min(max(wanted, 8 * widest), self._budgets.lane_memory, self._budgets.buffers // 4)
        return max(padded(widest), int(size) // PAGE * PAGE)

    def _largest_blocks(self, features: list[Feature], block: int) -> int:
        return sum(blocks_for(self._usages[f].largest, f.width, block) for f in features)

    def _packed_cost(self, feature: Feature, missing: float, batches: float, reads: int) -> float:
        """A batch's, if a scan serves `batches` of them, and each run is read `reads` times."""
        run = missing * feature.width + DISK_REQUEST
        return run + (run + feature.reader.whole.cost / batches) / reads

    def _kept(
        self, demands: dict[Feature, Demand], needy: list[Feature], block: int
    ) -> Choice | None:
        sizes = {}
        for feature in needy if self._batches.complete else ():
            usage, cached = self._usages[feature], feature.cache.size
            cost = self._packed_cost(feature, demands[feature].missing, usage.batches, PASSES)
            if cost < demands[feature].direct.cost:
                rows = usage.uses - usage.hits(cached) + cached
                sizes[feature] = kept.most_bytes(rows, usage.batches + 1, feature.width, block)
        if not sizes:
            return None
        return Choice(demands, list(sizes), block, sizes)

    def _windows(
        self, demands: dict[Feature, Demand], needy: list[Feature], block: int
    ) -> Choice | None:
        """Memory for a window's ids is lost to the cache, so several splits are tried."""
        best, least = None, sum(demands[feature].direct.cost for feature in needy)
        for share in _WINDOW_MEMORY:
            memory = int(self._spare * share)
            sizes = self._sizes(self._spare - memory)
            # What a smaller cache adds to the misses, on top of those that were measured.
            missing = {
                f: demands[f].missing + self._missing(f, sizes[f]) - self._missing(f, f.cache.size)
                for f in demands
            }
            direct = {f: _scaled(demands[f], missing[f]) for f in demands}
            packed = [feature for feature in demands if missing[feature]]
            while packed:
                shape = self._shape({f: missing[f] for f in packed}, direct, memory, block)
                batches = self._evened(max(1, shape.batches))
                costs = {f: self._packed_cost(f, missing[f], batches, 1) for f in packed}
                worst = min(packed, key=lambda f: direct[f] - costs[f])
                if not shape.batches or costs[worst] >= direct[worst]:
                    packed.remove(worst)
                    continue
                if (cost := sum((direct | costs).values())) < least:
                    best, least = (shape, memory), cost
                break
        if best is None:
            return None
        shape, memory = best
        demands, packed = self._set_caches(self._spare - memory), list(shape.least_batches)
        return Choice(demands, packed, block, shape=shape, window_memory=memory)

    def _shape(
        self, missing: dict[Feature, float], direct: dict[Feature, float], memory: int, block: int
    ) -> Shape:
        blocks = self._budgets.disk // self._budgets.ranks // block
        id_bytes = max(feature.cache.id_type.itemsize for feature in missing)
        runs = {feature: rows * feature.width + DISK_REQUEST for feature, rows in missing.items()}
        each_blocks = sum(blocks_for(math.ceil(n), f.width, block) for f, n in missing.items())
        overhead = block + 2 * RUN_BYTES * len(missing)
        scans = sum(feature.reader.whole.cost for feature in missing)
        most = min(
            int(blocks * WINDOW_SHARE // each_blocks) or blocks // each_blocks,
            int(memory // (1.05 * id_bytes * sum(missing.values()) + overhead)),
            max(LEAST_WINDOW, int(WINDOW_SCANS * scans / sum(runs.values()))),
        )
        # Equal windows take no more scans than full ones, and leave more room to work ahead.
        batches = most and math.ceil(self._evened(most))
        least = {f: f.reader.whole.cost / max(1, direct[f] - 2 * run) for f, run in runs.items()}
        blocks = min(blocks, max(2 * batches * each_blocks, self._largest_blocks([*runs], block)))
        return Shape(block, blocks, batches, (memory - batches * overhead) // id_bytes, least)

    def _evened(self, most: int) -> float:
        """The mean length of a pass's windows, if none may have over `most` batches."""
        return self._steps / math.ceil(self._steps / most)


def _scaled(demand: Demand, missing: float) -> float:
    """The cost of reading `missing` rows directly, from that of the demand's own."""
    return missing * (demand.direct.cost / demand.missing if demand.missing else DISK_REQUEST)
