"""What `merge` has to tell: in the summary, a line for each thing however many flights it is about; and the flaws."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta

import numpy as np
import pandas as pd

from uavpipe.count.farm.choosing import FEWEST_TREES
from uavpipe.count.farm.flights import Flight
from uavpipe.count.farm.joining import Farm
from uavpipe.count.farm.stacking import Origin
from uavpipe.survey.flaws import Flaw, Words
from uavpipe.wording import NAMES_SHOWN, counted, listed

MOVED_M = 0.5  # less is not worth a line
BARE_SHARE = 0.2  # of the fruit a tree on earlier days: blocks differ by less, unless one is young or picked
# One flight of a farm is not meant to show every tree, and an inventory is not meant to show fruit.
OF_THE_MAP, OF_THE_FRUIT = {"trees_unseen", "trees_partial"}, {"too_high", "fruit_small", "fruit_unseen"}


def some(names: Iterable[str]) -> str:
    return listed(dict.fromkeys(names))


def headline(farm: Farm) -> str:
    trees = farm.layers.trees
    counts, source = (
        trees.fruit_count.dropna(),
        f"{counted(len(trees), 'tree')} from {counted(len(farm.flights), 'flight')}",
    )
    if counts.empty:
        return f"{source}, none with a count."
    return f"{source}: {int(counts.sum()):,} fruit seen on {len(counts):,} of them."


def on_farm(farm: Farm) -> list[str]:
    return [*_on_places(farm), *on_ids(farm), *_on_dates(farm), *_on_bare_days(farm)]


def _on_places(farm: Farm) -> Iterator[str]:
    if len(lost := farm.offers[farm.offers.tree_id.isna()]):
        yield (
            f"Cannot tell which tree is which in {some(lost.flight)}: the fit to the other flights is ambiguous. "
            f"So that no tree is counted twice, {counted(len(lost), 'crown')} there, {lost.has_count.sum():,} with a "
            "count, had to be left out. Run those flights again with the farm's yield.gpkg as --trees, and with "
            "--anchor where their summary asks for it, or put close-ups in folders named by the trees' ids."
        )
    if farm.gone:
        yield f"Left out, as a high flight of a later season shows no crown there: {some(farm.gone)}."
    if moved := [flight for flight in farm.flights if flight.moved_m >= MOVED_M]:
        most_m = max(flight.moved_m for flight in moved)
        yield f"Moved by up to {most_m:.1f} m to fit the others: {some(flight.name for flight in moved)}."
    if empty := sorted({each.name for each in farm.flights if each.role == "crowns"} - set(farm.offers.flight)):
        yield f"No tree of the farm is from {some(empty)}."


def on_ids(farm: Farm) -> Iterator[str]:
    names, offers = farm.names, farm.offers.dropna(subset="tree_id")
    if names.strays:
        yield (
            f"In no inventory: the close-ups {some(names.strays)}. Each is counted as a tree of its own, and so twice "
            "if its folder's name is a slip. Rename that folder, and run and merge again."
        )
    if names.contested:
        yield f"Several results have the ids {some(names.contested)}. Those folders went to the farm's trees."
    changed = offers[(offers.origin <= Origin.BORROWED) & (offers.own_id != offers.tree_id)]
    is_parted = changed.tree_id == changed.flight + "-" + changed.own_id
    if len(parted := changed.tree_id[is_parted]):
        yield f"Different trees had one id, so {len(parted):,} got their flight's name before it: {some(parted)}."
    if len(other := changed[~changed.tree_id.isin(parted)]):
        yield (
            f"The farm has another id than {some(other.flight)} for {counted(other.tree_id.nunique(), 'tree')}: "
            f"{some(other.own_id + ' is ' + other.tree_id)}."
        )


def _on_dates(farm: Farm) -> Iterator[str]:
    by_role = (
        pd.Series([each.name for each in farm.flights])
        .groupby(np.array([each.role for each in farm.flights]))
        .agg(list)
    )
    if "picked" in by_role:
        yield f"Flown after picking, so only their crowns are used: {some(by_role['picked'])}."
    if len(picked := farm.offers[farm.offers.is_picked & ~farm.offers.flight.isin(by_role.get("picked", []))]):
        yield (
            f"The count of {counted(picked.tree_id.nunique(), 'tree')} had collapsed by the time of "
            f"{some(picked.flight)}, as after picking, so the earlier one stands: {some(picked.tree_id)}. "
            "If others were picked too, give --picked."
        )
    if "earlier" in by_role:
        yield f"Flown before --since, so only their crowns and ids are used: {some(by_role['earlier'])}."
    undated = [flight.name for flight in farm.flights if flight.role == "counts" and not flight.taken]
    if undated and len(by_role["counts"]) > 1:
        yield f"No date is known for {some(undated)}. Check that all the counts are of one season."


def _on_bare_days(farm: Farm) -> Iterator[str]:
    """Trees that no earlier flight counted may be barren, or picked. Only the grower knows."""
    trees = farm.layers.trees
    days = trees.flight.map({flight.name: flight.day for flight in farm.flights}).astype(object)
    daily = trees.fruit_count.groupby(days).agg(["sum", "count"]).astype(float).query("count > 0")
    before = daily.cumsum().shift()
    is_bare = daily["sum"] / daily["count"] < BARE_SHARE * before["sum"] / before["count"]
    if len(bare := daily[is_bare & (daily["count"] >= FEWEST_TREES)]):
        yield (
            f"The trees flown on {bare.index[0]} bear under {BARE_SHARE:.0%} of what earlier ones do. If they had been "
            f"picked, the totals are too low: give --picked {bare.index[0] - timedelta(days=1)}."
        )


def flaws_of(flights: Sequence[Flight]) -> list[Flaw]:
    """One of each kind, in the words of the first flight that has it. It is fatal only if no flight gives counts."""
    has_counts, by_kind = any(flight.role == "counts" for flight in flights), dict[str, list[tuple[str, Flaw]]]()
    for flight in flights:
        harmless = OF_THE_MAP | (OF_THE_FRUIT if has_counts and flight.role != "counts" else set())
        for flaw in flight.flaws or []:
            if flaw.kind not in harmless:
                by_kind.setdefault(flaw.kind, []).append((flight.name, flaw))
    flaws = []
    for (name, first), *others in by_kind.values():
        names = [other for other, _ in others]
        chinese = "、".join(names[:NAMES_SHOWN]) + f" 等 {len(names)} 个架次" * (len(names) > NAMES_SHOWN)
        what = Words(
            en=f"{name}: {first.what.en}" + f" Likewise {some(names)}." * bool(names),
            zh=f"{name}\N{FULLWIDTH COLON}{first.what.zh}" + f"同样的问题还见于 {chinese}。" * bool(names),
        )
        flaws.append(first.model_copy(update={"what": what, "fatal": first.fatal and not has_counts}))
    return flaws
