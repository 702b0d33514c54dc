"""A calibration from a harvest table: one fit for each column, counting method and group."""

import numpy as np
import pandas as pd

from uavpipe.count.calibration import outliers
from uavpipe.count.calibration.notes import on_unmatched, shortfall
from uavpipe.count.calibration.ratio import fit_ratio, predict
from uavpipe.count.calibration.stored import (
    MAX_AMOUNT,
    TARGETS,
    Calibration,
    Conditions,
    Fit,
    Harvested,
    Ratio,
    TermName,
)
from uavpipe.count.calibration.summary import Point, Target
from uavpipe.count.calibration.trees import MIN_TREES, Group, counted_trees, fingerprint, groups_of, usable
from uavpipe.count.layers import Layers
from uavpipe.errors import InputError
from uavpipe.flight.camera import Floats
from uavpipe.wording import listed

TERMS: dict[Target, tuple[TermName, ...]] = {
    "fruit": ("crown_area", "views"),
    "kg": ("crown_area", "views", "fruit_volume"),
}
MIN_PAIRS = 3  # trees both counted and weighed, to turn one column into the other
GROUPS_SHOWN = 3
MAX_KG_PER_M2 = 100.0  # of crown. The heaviest apples and citrus bear a third of this
MIN_SHARE_HARVESTED = 0.2  # of the fruit seen: no usable detector finds five times what is there


def fit_calibration(layers: Layers, harvest: pd.DataFrame, conditions: Conditions, by: str | None) -> Calibration:
    """`harvest` has unique `tree_id`, and `fruit`, `kg` or both, NaN where not given.

    A group with too few harvested trees gets no fit. If none has enough, that is an InputError.
    """
    source = harvest.attrs.get("source", "The harvest table")
    amounts = harvest.set_index("tree_id").reindex(columns=list(TARGETS)).astype(float)
    if len(huge := harvest[(amounts > MAX_AMOUNT / 1000).any(axis=1).to_numpy()]):
        raise InputError(f"{source}, {huge.place.iloc[0]}: no tree bears so much; correct the number")
    trees = counted_trees(layers, by).join(amounts, on="tree_id")
    picked = trees.dropna(subset=list(TARGETS), how="all").sort_values("tree_id")
    _check_amounts(source, picked)
    fits = [fit for group, rows in groups_of(picked) for target in TARGETS if (fit := _fit(target, group, rows))]
    if not fits:
        raise InputError(_refusal(source, layers, trees, amounts, by))
    rows = amounts.dropna(how="all").astype(object).where(amounts.notna(), None)
    return Calibration(
        source=source,
        counts_sha256=fingerprint(layers),
        conditions=conditions,
        by=by,
        fits=fits,
        harvest=[Harvested(tree_id=tree_id, fruit=fruit, kg=kg) for tree_id, fruit, kg in rows.itertuples()],
    )


def _check_amounts(source: str, picked: pd.DataFrame) -> None:
    """A whole column in another unit, or in the other's place, shows in no tree as an outlier."""
    if (kg_m2 := (picked.kg / picked.crown_area).dropna()).size and kg_m2.median() > MAX_KG_PER_M2:
        raise InputError(
            f"{source}: its trees bear {kg_m2.median():,.0f} kg on a square metre of crown, which none does; "
            "name the column g if it holds grams, and check that fruit and kg are not swapped"
        )
    share = (picked.fruit / picked.fruit_count)[(picked.fruit > 0) & (picked.fruit_count > 0)]
    if share.size and share.median() < MIN_SHARE_HARVESTED:
        raise InputError(
            f"{source}: its trees bear only {share.median():.0%} of the fruit that the photos show; "
            "check that fruit and kg are not swapped, and in the report that the marks are on fruit"
        )


def measures_of(trees: pd.DataFrame) -> dict[TermName, Floats]:
    return {name: trees[name].to_numpy(float) for name in TERMS["kg"]}


def _fit(target: Target, group: Group, trees: pd.DataFrame) -> Fit | None:
    harvests, conversion = trees[target], None
    if usable(trees, harvests) < MIN_TREES:
        other = trees["kg" if target == "fruit" else "fruit"]
        if (conversion := _conversion(other, harvests)) is None:
            return None
        harvests = harvests.fillna(other * conversion.ratio)
    if usable(trees, harvests) < MIN_TREES:
        return None
    trees = trees.assign(harvest=harvests)[harvests.notna()]
    counts, amounts, measured = trees.seen.to_numpy(), trees.harvest.to_numpy(), trees[target].notna().to_numpy()
    gross, whole = outliers.gross(counts, amounts), ~trees.partial.to_numpy()
    # The count of a part of a tree says little of the ratio, so such trees serve only where they are needed.
    kept = ~gross & (whole | (np.count_nonzero(counts * amounts * whole * ~gross) < MIN_TREES))
    measures = measures_of(trees)
    model, held_out = fit_ratio(counts[kept], {name: measures[name][kept] for name in TERMS[target]}, amounts[kept])
    predicted, variances, _ = predict(model, counts, measures)
    predicted[kept] = held_out
    errors, flagged = amounts - predicted, gross.copy()
    telling = kept & (counts + amounts > 0)
    flagged[telling] = outliers.suspect((errors / np.sqrt(variances))[telling])
    points = [
        Point(tree_id=tree_id, fruit_count=count, harvested=amount, predicted=round(value, 3), outlier=outlier)
        for tree_id, count, amount, value, outlier, own in zip(
            trees.tree_id, trees.fruit_count, amounts, predicted, flagged.tolist(), measured, strict=True
        )
        if own
    ]
    return Fit(
        target=target,
        method=group[0],
        group=group[1],
        model=_widened(model, conversion, 1 - measured.mean()) if conversion else model,
        shown=trees.shown[kept].mean(),
        mean_views=trees.mean_views.median() if trees.mean_views.notna().any() else None,
        error=np.abs(errors[kept]).sum() / amounts[kept].sum(),
        points=points,
        left_out=trees.tree_id[gross & measured].tolist(),
    )


def _conversion(known: pd.Series, wanted: pd.Series) -> Ratio | None:
    """Kilograms a fruit, or the reverse, from the trees that have both."""
    pairs = (known > 0) & (wanted > 0)
    if pairs.sum() < MIN_PAIRS:
        return None
    given, sought = known[pairs].to_numpy(), wanted[pairs].to_numpy()
    kept = ~outliers.gross(given, sought)
    return fit_ratio(given[kept], {}, sought[kept])[0]


def _widened(model: Ratio, conversion: Ratio, share: float) -> Ratio:
    """With the error of the conversion, which `share` of the harvests went through and do not show."""
    covariance, added = np.array(model.covariance), share * conversion.covariance[0][0]
    freedom = (covariance[0, 0] + added) ** 2 / (covariance[0, 0] ** 2 / model.freedom + added**2 / conversion.freedom)
    covariance[0, 0] += added
    scatter = float(np.sqrt(model.scatter**2 + share * conversion.scatter**2))
    return model.model_copy(update={"covariance": covariance.tolist(), "scatter": scatter, "freedom": float(freedom)})


def _refusal(source: str, layers: Layers, trees: pd.DataFrame, amounts: pd.DataFrame, by: str | None) -> str:
    if trees.empty:
        return f"{source} cannot be used: no tree of this result has a count. Calibrate a result with counted trees"
    if len(amounts) and not amounts.index.isin(layers.trees.tree_id).any():
        return (
            f"{source}: the result has none of its trees ({listed(amounts.index, 3)}), but {listed(trees.tree_id, 3)}; "
            "use the ids of the result's trees.csv, or run again with the tree map that has yours as --trees"
        )
    largest = sorted(groups_of(trees), key=lambda entry: -len(entry[1]))[:GROUPS_SHOWN]
    needs = [shortfall(group, by, rows, TARGETS) for group, rows in largest]
    return " ".join(
        [
            f"{source} has too few trees: a calibration needs {MIN_TREES} with fruit both seen and harvested, for each "
            f"counting method{f' and {by}' if by else ''}.",
            *needs,
            *on_unmatched(amounts.index, layers, trees),
        ]
    )
