"""Kernels that choose among each node's in-edges. Callers have checked every index.

Row `i` of `spans` is node `i`'s first entry and how many it may choose from. Its choices go to
`picks[offsets[i]:offsets[i + 1]]`, as positions among the entries. They depend on `key` and `i`.
"""

import numpy as np

from graphfeed._runtime.kernel import kernel, prefetch
from graphfeed._util.aliases import Array

# SplitMix64, as in _runtime/random.py. A kernel may use only what is defined in its own file.
_STEP = np.uint64(0x9E3779B97F4A7C15)
_FIRST, _SECOND = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
_AHEAD = 64
_MISSES = 3
_FEW = 32
_GROUP, _DEEPEST = 16, 12
#: A hub's tree has room for one sum for so many of its edges.
EDGES_PER_SUM = _GROUP // 2


@kernel
def _draw(key: np.uint64, position: int) -> np.uint64:
    bits = key + _STEP * np.uint64(position + 1)
    bits = (bits ^ (bits >> np.uint64(30))) * _FIRST
    bits = (bits ^ (bits >> np.uint64(27))) * _SECOND
    return bits ^ (bits >> np.uint64(31))


@kernel
def _fraction(key: np.uint64, position: int) -> float:
    return float(np.int64(_draw(key, position) >> np.uint64(11)) * 2.0**-53)


@kernel
def _below(key: np.uint64, position: int, bound: int) -> int:
    return int(_fraction(key, position) * bound)


@kernel
def _rank(values: Array, low: int, high: int, bound: float, inclusive: bool) -> int:
    """Where the sorted `values[low:high]` reach `bound` or, with `inclusive`, pass it."""
    while low < high:
        middle = (low + high) >> 1
        if values[middle] < bound or (inclusive and values[middle] == bound):
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def find_spans(starts: Array, nodes: Array, spans: Array) -> None:
    for i in range(len(nodes)):
        if i + _AHEAD < len(nodes):
            prefetch(starts.ctypes.data + nodes[i + _AHEAD] * starts.itemsize)
        spans[i, 0] = starts[nodes[i]]
        spans[i, 1] = starts[nodes[i] + 1] - starts[nodes[i]]


@kernel
def keep_earlier(times: Array, cutoffs: Array, trees: Array, inclusive: bool, spans: Array) -> None:
    for i in range(len(spans)):
        if i + _AHEAD < len(spans):
            prefetch(times.ctypes.data + spans[i + _AHEAD, 0] * times.itemsize)
        first = spans[i, 0]
        spans[i, 1] = _rank(times, first, first + spans[i, 1], cutoffs[trees[i]], inclusive) - first


@kernel
def set_aside(excluded: Array, nodes: Array, touched: Array, spans: Array, skips: Array) -> None:
    """Shorten each span by its share of the sorted entries `excluded`, and note that in `skips`.

    `touched` is false at `node % len(touched)`, a power of two, only if the node has no share.
    """
    for i in range(len(spans)):
        low = high = 0
        if touched[nodes[i] & (len(touched) - 1)]:
            low = _rank(excluded, 0, len(excluded), spans[i, 0], False)
            high = _rank(excluded, low, len(excluded), spans[i, 0] + spans[i, 1], False)
        skips[i, 0], skips[i, 1] = low, high
        spans[i, 1] -= high - low


@kernel
def step_over(excluded: Array, skips: Array, offsets: Array, picks: Array) -> None:
    """Move picks among the entries that were not set aside to their true positions."""
    for i in range(len(skips)):
        skip, end = skips[i, 0], skips[i, 1]
        for at in range(offsets[i], offsets[i + 1] if skip < end else 0):
            low, high = skip, end
            while low < high:
                middle = (low + high) >> 1
                passed = excluded[middle] - (middle - skip) <= picks[at]
                low, high = (middle + 1, high) if passed else (low, middle)
            picks[at] += low - skip


@kernel
def count_picks(spans: Array, fanout: int, replace: bool, offsets: Array) -> None:
    total = offsets[0] = 0
    for i in range(len(spans)):
        degree = spans[i, 1]
        total += degree if fanout < 0 else fanout if replace and degree else min(fanout, degree)
        offsets[i + 1] = total


@kernel
def name_owners(offsets: Array, first: int, dst: Array) -> None:
    """Fill `dst` with whose pick each is, counting nodes from `first`."""
    for i in range(len(offsets) - 1):
        at, count = offsets[i], offsets[i + 1] - offsets[i]
        # A fixed count compiles to a few stores, and the next node overwrites the excess.
        if count <= 16 and at + 16 <= len(dst):
            for j in range(16):
                dst[np.uint64(at + j)] = first + i
        else:
            dst[at : at + count] = first + i


@kernel
def pick_last(spans: Array, offsets: Array, picks: Array) -> None:
    for i in range(len(spans)):
        end = spans[i, 0] + spans[i, 1]
        for at in range(offsets[i], offsets[i + 1]):
            picks[at] = end - (offsets[i + 1] - at)


@kernel
def pick_uniform(spans: Array, offsets: Array, replace: bool, key: np.uint64, picks: Array) -> None:
    # Whose pick each residue last was. It spares nearly every search for a repeat.
    stamps = np.full(1024, -1, np.int64)
    for i in range(len(spans)):
        first, degree = spans[i, 0], spans[i, 1]
        at, count = offsets[i], offsets[i + 1] - offsets[i]
        stream = _draw(key, i)
        if replace:
            for j in range(count):
                picks[np.uint64(at + j)] = first + _below(stream, j, degree)
        elif count == degree:
            for j in range(count):
                picks[np.uint64(at + j)] = first + j
        elif degree <= len(stamps):
            # Floyd's algorithm: a repeat is replaced by the newest candidate. No residue is shared.
            for j in range(count):
                last = degree - count + j
                pick = _below(stream, j, last + 1)
                pick += (last - pick) & ((i - 1 - stamps[np.uint64(pick)]) >> 63)
                stamps[np.uint64(pick)] = i
                picks[np.uint64(at + j)] = first + pick
        elif count * count <= 16 * degree:
            for j in range(count):
                last = degree - count + j
                pick = _below(stream, j, last + 1)
                if stamps[pick & 1023] == i and _holds(picks, at, j, first + pick):
                    pick = last
                stamps[pick & 1023] = i
                picks[at + j] = first + pick
        else:
            # Selection sampling: one pass over the neighbours.
            needed = count
            for j in range(degree):
                if _below(stream, j, degree - j) < needed:
                    picks[at + count - needed] = first + j
                    needed -= 1


@kernel
def _holds(picks: Array, at: int, count: int, pick: int) -> bool:
    found = False
    for j in range(count):
        found |= picks[at + j] == pick
    return found


@kernel
def pick_weighted(
    spans: Array,
    offsets: Array,
    weights: Array,
    sums: Array,
    hub_firsts: Array,
    hub_offsets: Array,
    trees: Array,
    excluded: Array,
    skips: Array,
    replace: bool,
    key: np.uint64,
    picks: Array,
) -> None:
    """Each draw is in proportion to the weights that are left. `skips` is empty, or by node.

    A repeat is drawn again. Where that happens often, the node gets its own running sums, without
    the edges that it has; those edges then weigh 0 in `own`. A hub draws from its tree instead.
    """
    own, own_sums = np.empty(0), np.empty(0)
    groups, below = np.empty((0, _GROUP)), np.empty((0, _GROUP), np.int64)
    for i in range(len(spans)):
        first, degree = spans[i, 0], spans[i, 1]
        at, count = offsets[i], offsets[i + 1] - offsets[i]
        if count == degree and not replace:
            for j in range(count):
                picks[at + j] = first + j
            continue
        skip, end = (skips[i, 0], skips[i, 1]) if len(skips) else (0, 0)
        misses = _MISSES if skip < end or (count > _FEW and not replace) else 0
        stream, private, done, draws = _draw(key, i), False, 0, 0
        while done < count:
            if misses >= _MISSES:
                hub = _rank(hub_firsts, 0, len(hub_firsts), first, False)
                if hub < len(hub_firsts) and hub_firsts[hub] == first:
                    edges = weights[first:][: hub_offsets[hub + 1] - hub_offsets[hub]]
                    most = min((count + end - skip) * _DEEPEST, len(edges) // EDGES_PER_SUM)
                    if len(groups) < (most := most + 2 * _DEEPEST):
                        groups, below = np.empty((most, _GROUP)), np.empty((most, _GROUP), np.int64)
                    tree, mine = trees[hub_offsets[hub] // EDGES_PER_SUM :], picks[at : at + count]
                    barred, limit = excluded[skip:end] - first, degree + end - skip
                    mine -= first
                    rest = _draw(stream, -1)
                    _pick_at_hub(
                        edges, tree, barred, limit, replace, rest, mine, done, groups, below
                    )
                    mine += first
                    break
                if not private:
                    if len(own) < degree:
                        own, own_sums = np.empty(2 * degree), np.empty(2 * degree)
                    _copy_without(weights, first, excluded[skip:end], own[:degree])
                    for j in range(done):
                        own[picks[at + j] - first] = 0.0
                total, private, misses = 0.0, True, 0
                for j in range(degree):
                    total += own[j]
                    own_sums[j] = total
            table, low = (own_sums, 0) if private else (sums, first)
            point = _fraction(stream, draws) * table[low + degree - 1]
            pick = _rank(table, low, low + degree - 1, point, True) - low
            draws += 1
            if not replace and (
                own[pick] == 0 if private else _holds(picks, at, done, first + pick)
            ):
                misses += 1
                continue
            if private and not replace:
                own[pick] = 0.0
            picks[at + done] = first + pick
            done, misses = done + 1, 0


@kernel
def _copy_without(weights: Array, first: int, excluded: Array, out: Array) -> None:
    skip = 0
    for j in range(len(out)):
        while skip < len(excluded) and excluded[skip] == first + j + skip:
            skip += 1
        out[j] = weights[first + j + skip]


@kernel
def grow_trees(weights: Array, firsts: Array, offsets: Array, trees: Array) -> None:
    """A hub's tree has the sums of its weights in groups, then the sums of those, and so on."""
    for hub in range(len(firsts)):
        level = weights[firsts[hub] :][: offsets[hub + 1] - offsets[hub]]
        start = offsets[hub] // EDGES_PER_SUM
        while len(level) > _GROUP:
            above = trees[start : start + (len(level) + _GROUP - 1) // _GROUP]
            for j in range(len(above)):
                above[j] = level[j * _GROUP : (j + 1) * _GROUP].sum()
            level, start = above, start + len(above)


@kernel
def _pick_at_hub(
    own: Array,
    tree: Array,
    barred: Array,
    end: int,
    replace: bool,
    stream: np.uint64,
    picks: Array,
    done: int,
    groups: Array,
    below: Array,
) -> None:
    """Fill `picks[done:]` with ranks among the edges before `end` that are not `barred`.

    An edge that may not be drawn is taken out of the tree when a draw first hits it. Threads share
    the tree, so that happens in `groups`, which are copies of the groups on the way to it. `below`
    has the row of each sum's own group, or 0 if that is unchanged. Sums are only ever added up
    anew, since subtracting a heavy edge would wipe out the light ones.
    """
    # By level, from the edges up: its start in `tree`, its length, and the last draw's way.
    levels, top = np.zeros((_DEEPEST, 4), np.int64), 0
    levels[0, 1] = len(own)
    while levels[top, 1] > _GROUP:
        levels[top + 1, 0] = levels[top, 0] + levels[top, 1] * (top > 0)
        levels[top + 1, 1] = (levels[top, 1] + _GROUP - 1) // _GROUP
        top += 1
    taken = np.full(4 * len(picks), -1)
    for j in range(done):
        _is_new(taken, picks[j])
    rows, draws, total = 0, 0, 0.0
    while done < len(picks):
        cutting = rows == 0  # the first way leads to the last edge that is early enough
        point, at, row, spare = _fraction(stream, draws) * total, 0, 0, rows
        for level in range(top, -1, -1):
            if row == spare:
                low, width = at * _GROUP, min(_GROUP, levels[level, 1] - at * _GROUP)
                for j in range(width):
                    groups[row, j] = tree[levels[level, 0] + low + j] if level else own[low + j]
                groups[row, width:], below[row], spare = 0.0, 0, spare + 1
            if cutting:
                j = ((end - 1) // _GROUP**level) % _GROUP
                groups[row, j + 1 :] = 0.0
            else:
                j = 0
                while j < _GROUP - 1 and point >= groups[row, j]:
                    point, j = point - groups[row, j], j + 1
                while groups[row, j] == 0:  # rounding took it past the last that weighs anything
                    j -= 1
            levels[level, 2], levels[level, 3], at = row, j, at * _GROUP + j
            row = below[row, j] or spare
        draws += 1
        passed = _rank(barred, 0, len(barred), at, False)
        allowed = not cutting and (passed == len(barred) or barred[passed] != at)
        if allowed and (replace or _is_new(taken, at - passed)):
            picks[done], done = at - passed, done + 1
            continue
        total, rows, row = own[at] * cutting, spare, 0
        for level in range(top + 1):
            parent, j = levels[level, 2], levels[level, 3]
            groups[parent, j], below[parent, j], row, total = total, row, parent, 0.0
            for j in range(_GROUP):
                total += groups[parent, j]


@kernel
def _is_new(table: Array, value: int) -> bool:
    """Enter it in a hash table that has room."""
    slot = _below(np.uint64(0), value, len(table))
    while table[slot] >= 0 and table[slot] != value:
        slot = slot + 1 if slot + 1 < len(table) else 0
    new, table[slot] = table[slot] < 0, value
    return bool(new)


@kernel
def look_up(sources: Array, signed_ids: Array, picks: Array, src: Array) -> None:
    """Fill `src` with the picked edges' sources, and turn `picks` into their edge ids."""
    for i in range(len(picks)):
        if i + _AHEAD < len(picks):
            prefetch(sources.ctypes.data + picks[i + _AHEAD] * sources.strides[0])
        at = np.uint64(picks[i])
        signed = np.int64(signed_ids[at])
        src[i], picks[i] = sources[at], signed ^ (signed >> 63)


@kernel
def split_keys(keys: Array, count: int, out: Array) -> None:
    """A key is `tree * count + node`. `out` gets the nodes, and then the trees."""
    tree = 0
    for i in range(len(keys)):
        if not 0 <= keys[i] - tree * count < count:  # mostly it is the last key's, and no division
            tree = keys[i] // count
        out[0, i], out[1, i] = keys[i] - tree * count, tree


@kernel
def append_picks(
    sources: Array,
    signed_ids: Array,
    trees: Array,
    num_src: int,
    earlier: tuple[Array, Array, Array],
    pairs: Array,
    offsets: Array,
    ids: Array,
) -> None:
    """Make edges of the picks that end `offsets` and `ids`, and put the `earlier` ones first.

    With `trees`, the sources become keys in their destinations' trees.
    """
    start, room = len(earlier[1]) - 1, len(earlier[2])
    own, src = offsets[start:], pairs[0, room:]
    name_owners(own, start, pairs[1, room:])
    look_up(sources, signed_ids, ids[room:], src)
    for at in range(len(src) if len(trees) else 0):
        src[at] += trees[pairs[1, room + at] - start] * num_src
    for i in range(len(own) if room else 0):
        own[i] += room
    for i in range(start):
        offsets[i] = earlier[1][i]
    for at in range(room):
        pairs[0, at], pairs[1, at], ids[at] = earlier[0][0, at], earlier[0][1, at], earlier[2][at]


# These two only call others. Each call from Python gives up the GIL, and must wait to get it back.


@kernel
def plan_picks(
    starts: Array,
    nodes: Array,
    times: Array,
    cutoffs: Array,
    trees: Array,
    inclusive: bool,
    fanout: int,
    replace: bool,
    spans: Array,
    offsets: Array,
) -> None:
    """Fill `spans` and `offsets`. `times` is empty where the edges have none."""
    find_spans(starts, nodes, spans)
    if len(times):
        keep_earlier(times, cutoffs, trees, inclusive, spans)
    count_picks(spans, fanout, replace, offsets)


@kernel
def pick_and_append(
    spans: Array,
    last: bool,
    replace: bool,
    key: np.uint64,
    sources: Array,
    signed_ids: Array,
    trees: Array,
    num_src: int,
    earlier: tuple[Array, Array, Array],
    pairs: Array,
    offsets: Array,
    ids: Array,
) -> None:
    """For a draw without weights or excluded edges."""
    own, chosen = offsets[len(earlier[1]) - 1 :], ids[len(earlier[2]) :]
    if last:
        pick_last(spans, own, chosen)
    else:
        pick_uniform(spans, own, replace, key, chosen)
    append_picks(sources, signed_ids, trees, num_src, earlier, pairs, offsets, ids)
