"""A summary as text: every figure with its attack, budget, threat, count and interval."""

lazy import pandas as pd

from ..attacks import parse_attack
from ..attacks.base import AttackSettings, Budgeted


def attack_title(attack: AttackSettings) -> str:
    """Such as "PGD (L∞ 4/255)"."""
    if not isinstance(attack, Budgeted):
        return attack.title
    name = attack.title.split(" (")[0]
    if attack.budget is None:
        return f"{name} (minimal)"
    key, size = attack.budget
    norm = {"linf": "L∞", "l2": "L2", "relative": "relative L2"}[key]
    return f"{name} ({norm} {attack.parameters()[key].format(size)})"


def with_interval(table: pd.DataFrame, name: str, pattern: str) -> list[str]:
    def text(value: float, low: float, high: float) -> str:
        if pd.isna(value):
            return "–"
        interval = "" if pd.isna(low) else f" ({low:{pattern}}".rstrip("%") + f"–{high:{pattern}})"
        return f"{value:{pattern}}{interval}"

    return list(map(text, table[name], table[f"{name}_low"], table[f"{name}_high"], strict=True))


def readable(table: pd.DataFrame) -> pd.DataFrame:
    attacks = table["attack_settings"].map(lambda spec: parse_attack(spec).short_spec())
    columns = {
        "defense": table["defense"],
        "attack": attacks,
        "threat": table["threat"],
        "images": table["images"],
    }
    text = pd.DataFrame(columns)
    if table["split"].nunique() > 1:
        text.insert(0, "split", table["split"])
    if table["accuracy"].notna().any():
        text[" or ".join(table["score"].unique())] = with_interval(table, "accuracy", ".0%")
        text["defense ratio"] = with_interval(table, "defense_ratio", ".2f")
    text["matching rate"] = with_interval(table, "matching_rate", ".2f")
    text["reconstruction error"] = with_interval(table, "reconstruction_error", ".3f")
    unattacked = [name for name in ("threat", "defense ratio", "matching rate") if name in text]
    text.loc[attacks == "none", unattacked] = "–"
    # Without an attack, every threat gives the same row.
    return text.drop_duplicates()


def white_box_gap(table: pd.DataFrame) -> bool:
    """Whether some defended accuracy has no white-box figure beside it."""
    aimed = table["attack_settings"].map(lambda spec: parse_attack(spec).uses_victim).astype(bool)
    defended = table[aimed & (table["defense_settings"] != "none") & table["accuracy"].notna()]
    has_white = (defended["threat"] == "white").groupby(
        [defended["attack_settings"], defended["defense_settings"]]
    )
    return not has_white.any().all()
