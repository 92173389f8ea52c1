"""What a plan chose, and what it expects to read."""

from dataclasses import dataclass

from graphfeed._util.messages import size_text


@dataclass(frozen=True)
class FeatureReport:
    name: str
    #: "memory", "direct", "kept" or "windows"; "unplanned" for what is read as without a plan.
    method: str
    cached_rows: int = 0
    #: The share of a batch's distinct rows that the cache serves.
    hit_rate: float = 0.0
    #: Predicted for one pass of this process.
    source_bytes: int = 0
    pack_bytes: int = 0


@dataclass(frozen=True)
class PlanReport:
    features: tuple[FeatureReport, ...]
    #: What the plan takes of each budget, at most.
    memory_bytes: int = 0
    disk_bytes: int = 0
    #: The batches in a pass, and in a window if there are windows.
    batches: int = 0
    window: int = 0
    #: The `disk` that it would take to keep packs, where they are not kept but would pay.
    keeping_bytes: int = 0
    #: Whether kept packs were found, and not made.
    reused: bool = False
    seconds: float = 0.0

    @property
    def method(self) -> str:
        """That of the feature that asks the most of the plan."""
        methods = {feature.method for feature in self.features}
        order = ("windows", "kept", "direct", "memory")
        return next((method for method in order if method in methods), "unplanned")

    @property
    def source_bytes(self) -> int:
        return sum(feature.source_bytes for feature in self.features)

    @property
    def pack_bytes(self) -> int:
        return sum(feature.pack_bytes for feature in self.features)

    def __str__(self) -> str:
        ways = {
            "direct": "are read from the source, sorted and merged",
            "kept": f"come from kept packs, {'found on disk' if self.reused else 'made just now'}",
            "windows": f"come from packs made {self.window:,} batches at a time",
        }
        lines = [
            f"Planned in {self.seconds:.1f} s, with {size_text(self.memory_bytes)} of memory "
            f"and {size_text(self.disk_bytes)} of disk."
        ]
        for each in self.features:
            text = f"{each.cached_rows:,} rows in memory serve {each.hit_rate:.0%}"
            if each.method in ways:
                text += f"; the rest {ways[each.method]}"
            elif each.method == "unplanned":
                text = (
                    "left as it is, since it is in memory, can be written to, or cannot be scanned"
                )
            lines.append(f"  {each.name}: {text}")
        if self.batches:
            lines.append(
                f"A pass of {self.batches:,} batches should read {size_text(self.source_bytes)} "
                f"from sources and {size_text(self.pack_bytes)} from packs."
            )
        if self.keeping_bytes:
            lines.append(f"Packs would be kept with a disk budget of {self.keeping_bytes} bytes.")
        return "\n".join(lines)
