"""Where a loader's time goes."""

from dataclasses import dataclass, field, fields

from graphfeed._util.messages import size_text

NOTICEABLE_WAIT = 0.05


@dataclass
class Cost:
    """What some batches cost. The stages overlap, so their times do not add up to the total."""

    #: In the dataset, apart from decoding.
    read_seconds: float = 0.0
    #: Bytes read from a store. Other datasets do not tell.
    read_bytes: int = 0
    #: Decoding stored samples, collating, and opening what workers send.
    decode_seconds: float = 0.0
    #: Starting the copies to the device.
    transfer_seconds: float = 0.0
    #: Bytes that a plan read from the features' storages, scans included, and from its packs.
    source_bytes: int = 0
    pack_bytes: int = 0
    feature_seconds: dict[str, float] = field(default_factory=dict)
    feature_bytes: dict[str, int] = field(default_factory=dict)
    #: In the loader's `transform`.
    transform_seconds: float = field(default=0.0, kw_only=True)
    #: Copied from the host to the device.
    transfer_bytes: int = field(default=0, kw_only=True)

    @property
    def fetch_seconds(self) -> float:
        """The time spent fetching all the features."""
        return sum(self.feature_seconds.values())

    @property
    def fetch_bytes(self) -> int:
        """The bytes fetched for all the features."""
        return sum(self.feature_bytes.values())

    def add_fetch(self, name: str, seconds: float, size: int) -> None:
        self.feature_seconds[name] = self.feature_seconds.get(name, 0.0) + seconds
        self.feature_bytes[name] = self.feature_bytes.get(name, 0) + size


_TOTALS = [each.name for each in fields(Cost) if each.type in (int, float)]


@dataclass
class LoaderStats(Cost):
    """Totals over the batches delivered since the loader was made, or since `reset`.

    Print it to see the time for a batch in each stage, and the bottleneck. The stages overlap, so
    their times can add up to more than the total.

    Attributes:
        batches: How many batches were delivered.
        total_seconds: The time from each pass's first `next()` to its latest.
        wait_seconds: The time inside `next()`, during which training stood still.
        read_seconds: The time in the dataset and its transforms, apart from decoding.
        read_bytes: The bytes read from a store. Other datasets do not report them.
        decode_seconds: The time spent decoding stored samples and collating.
        feature_seconds: The time spent fetching each feature, by name.
        feature_bytes: The bytes fetched for each feature, by name.
        source_bytes: The bytes that a plan read from the features' storages, scans included.
        pack_bytes: The bytes that a plan read from its packs.
        transfer_seconds: The time spent starting copies to the device.
        transfer_bytes: The bytes that the loader copied from the host to the device. Quantised
            rows count as their codes.
        transform_seconds: The time in the loader's `transform`.
        readers: How many processes shared the reading and decoding.

    Example:
        ```python
        loader = gf.GraphDataLoader(batches)
        loader.attach_ndata("feat", features, on="inputs")
        for batch in loader:
            pass
        print(loader.stats)
        ```
    """

    batches: int = 0
    #: Inside `next()`: the time that training stood still.
    wait_seconds: float = 0.0
    #: From each pass's first `next()` to its latest.
    total_seconds: float = 0.0
    #: How many processes shared the reading and decoding.
    readers: int = 1

    def add(self, cost: Cost) -> None:
        self.batches += 1
        for name in _TOTALS:
            setattr(self, name, getattr(self, name) + getattr(cost, name))
        for name, seconds in cost.feature_seconds.items():
            self.add_fetch(name, seconds, cost.feature_bytes[name])

    def reset(self) -> None:
        """Set all the totals back to zero."""
        vars(self).update(vars(LoaderStats(readers=self.readers)))

    @property
    def wait_share(self) -> float:
        """The share of `total_seconds` that training spent waiting, from 0 to 1."""
        return self.wait_seconds / self.total_seconds if self.total_seconds else 0.0

    @property
    def bottleneck(self) -> str:
        """The slowest stage, or the training loop if that hardly waits."""
        if self.wait_share < NOTICEABLE_WAIT:
            return "the training loop"
        stages = {
            "reading samples": self.read_seconds / self.readers,
            "decoding and collating": self.decode_seconds / self.readers,
            "moving batches to the device": self.transfer_seconds,
            "the transform": self.transform_seconds,
        }
        stages |= {f"fetching {name!r}": seconds for name, seconds in self.feature_seconds.items()}
        return max(stages, key=stages.__getitem__)

    def __str__(self) -> str:
        if not self.batches:
            return "no batches yet"
        rows = [("read", self.read_seconds, self.read_bytes), ("decode", self.decode_seconds, 0)]
        rows += [
            (f"fetch {n!r}", s, self.feature_bytes[n]) for n, s in self.feature_seconds.items()
        ]
        rows += [("transform", self.transform_seconds, 0)] * bool(self.transform_seconds)
        rows += [("transfer", self.transfer_seconds, self.transfer_bytes)]
        rows += [("wait", self.wait_seconds, 0)]
        width = max(len(row[0]) for row in rows)
        lines = [f"{self.batches:,} batches in {self.total_seconds:.2f} s. Per batch:"]
        for stage, seconds, size in rows:
            megabytes = f"{size / self.batches / 1e6:11.2f} MB" if size else ""
            lines.append(f"  {stage:{width}}{1e3 * seconds / self.batches:10.2f} ms{megabytes}")
        if self.source_bytes or self.pack_bytes:
            stored, packs = size_text(self.source_bytes), size_text(self.pack_bytes)
            lines.append(f"In all, the plan read {stored} from storages and {packs} from packs.")
        lines.append(f"Waiting took {self.wait_share:.0%}. The bottleneck is {self.bottleneck}.")
        return "\n".join(lines)
