"""What a plan chose, and what it expects to read."""

from dataclasses import dataclass

from graphfeed._util.messages import size_text


@dataclass(frozen=True)
class FeatureReport:
    """What a plan chose for one attached feature. `PlanReport.features` holds one for each.

    Attributes:
        name: The feature as messages show it, such as `node feature 'feat'`.
        method: Where the rows come from that the cache lacks. It is `"memory"` if there are none,
            `"kept"` for packs that are made once, `"windows"` for packs that are made for the
            next batches during each pass, and `"direct"` for sorted reads of the storage. A
            feature that is read as it would be without a plan is `"unplanned"`, or `"device"` if
            it has a part in `device_memory`.
        cached_rows: How many rows stay in memory.
        hit_rate: The share of a batch's distinct rows that the cache serves.
        source_bytes: What one pass of this process should read from the storage, scans included.
        pack_bytes: What it should read from packs.
        device_rows: How many rows stay on the device.
        device_hit_rate: The share of a batch's distinct rows that those serve. The cache in
            memory holds other rows, so the two rates add up.

    Example:
        ```python
        np.save("feat.npy", features)
        loader = gf.GraphDataLoader(gf.SampleStore("samples/train"))
        loader.attach_ndata("feat", gf.open_features("feat.npy"), on="inputs")
        [feat] = loader.plan(memory="1MB").features
        print(f"{feat.cached_rows:,} rows in memory serve {feat.hit_rate:.0%}")
        ```
    """

    name: str
    method: str
    cached_rows: int = 0
    hit_rate: float = 0.0
    source_bytes: int = 0
    pack_bytes: int = 0
    device_rows: int = 0
    device_hit_rate: float = 0.0


@dataclass(frozen=True)
class PlanReport:
    """What `GraphDataLoader.plan` chose, and what it expects to read. Print it for a summary.

    Attributes:
        features: A `FeatureReport` for each attached feature.
        memory_bytes: The most that the plan takes of its `memory`.
        disk_bytes: The most that it takes of its `disk`.
        batches: The batches in one pass of this process.
        window: The batches whose packs are made together, or 0 if there are no windows.
        keeping_bytes: The `disk` with which packs would be kept, if they are not kept but would
            pay. Otherwise it is 0.
        reused: Whether all the kept packs were found on disk, so that none had to be made.
        seconds: The time that planning took.
        device_bytes: What it takes of its `device_memory`.

    Example:
        ```python
        np.save("feat.npy", features)
        loader = gf.GraphDataLoader(gf.SampleStore("samples/train"))
        loader.attach_ndata("feat", gf.open_features("feat.npy"), on="inputs")
        report = loader.plan(memory="1MB", disk="1GB", directory="packs")
        print(report)
        assert report.memory_bytes <= 1_000_000
        ```
    """

    features: tuple[FeatureReport, ...]
    memory_bytes: int = 0
    disk_bytes: int = 0
    batches: int = 0
    window: int = 0
    keeping_bytes: int = 0
    reused: bool = False
    seconds: float = 0.0
    device_bytes: int = 0

    @property
    def method(self) -> str:
        """The first of `"windows"`, `"kept"`, `"direct"`, `"memory"` and `"device"` in use.

        It is `"unplanned"` if no feature is planned.
        """
        methods = {feature.method for feature in self.features}
        order = ("windows", "kept", "direct", "memory", "device")
        return next((method for method in order if method in methods), "unplanned")

    @property
    def source_bytes(self) -> int:
        """What one pass of this process should read from all the storages, scans included."""
        return sum(feature.source_bytes for feature in self.features)

    @property
    def pack_bytes(self) -> int:
        """What one pass of this process should read from packs."""
        return sum(feature.pack_bytes for feature in self.features)

    def __str__(self) -> str:
        ways = {
            "direct": "are read from the storage, sorted and merged",
            "kept": f"come from kept packs, {'found on disk' if self.reused else 'made just now'}",
            "windows": f"come from packs made {self.window:,} batches at a time",
        }
        device = f"{size_text(self.device_bytes)} on the device, " * bool(self.device_bytes)
        lines = [
            f"Planned in {self.seconds:.1f} s, with {device}{size_text(self.memory_bytes)} of "
            f"memory and {size_text(self.disk_bytes)} of disk."
        ]
        for each in self.features:
            text = f"{each.cached_rows:,} rows in memory serve {each.hit_rate:.0%}"
            there = f"{each.device_rows:,} rows on the device serve {each.device_hit_rate:.0%}"
            if each.method == "device":
                text = there
            elif each.device_rows:
                text = f"{there}; {text}"
            if each.method in ways:
                text += f"; the rest {ways[each.method]}"
            elif each.method == "unplanned":
                text = "left as it is, since it is in memory, is writable, or is not plannable"
            lines.append(f"  {each.name}: {text}")
        if self.batches:
            lines.append(
                f"A pass of {self.batches:,} batches should read {size_text(self.source_bytes)} "
                f"from storages and {size_text(self.pack_bytes)} from packs."
            )
        if self.keeping_bytes:
            lines.append(f"Packs would be kept with a disk budget of {self.keeping_bytes} bytes.")
        return "\n".join(lines)
