"""What a reader must know before comparing one method's row with the others."""

from fundusbench.planning.config import LARGEST
from fundusbench.planning.plan import Plan
from fundusbench.plugins.discovery import Plugin
from fundusbench.plugins.meta import MethodMeta
from fundusbench.settings import Values

QUALITIES = {"poor": "usable and reject", "usable": "usable", "reject": "reject"}


def remarks_on(plan: Plan, method: Plugin[MethodMeta], overrides: Values) -> list[str]:
    meta, settings = method.meta, plan.method_settings(method, overrides)
    if meta.released:
        usual = f"{meta.label} comes with released weights, and was not trained on this run's photographs."
        return [f"{usual} {meta.released.remark}".rstrip()]
    if not meta.trained:
        return []
    remarks, poor = [], f"real {QUALITIES[str(settings['real_quality'])]} photographs of training patients"
    if settings["inputs"] == "real":
        remarks.append(f"{meta.label} trains on {poor}, in place of simulated inputs.")
    elif meta.real:
        remarks.append(f"{meta.label} also trains on {poor}.")
    if settings["epochs"]:
        remarks.append(f"{meta.label} trains for {settings['epochs']:g} epochs.")
    if settings["scale"] != (asked := plan.asked_settings(method, overrides)["scale"]):
        remarks.append(
            f"{meta.label} has `scale: {settings['scale']}` in place of {asked}, "
            f"since images are degraded at {LARGEST} px."
        )
    return remarks
