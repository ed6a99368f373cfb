"""Test one defense against an attacker who knows it."""

import streamlit as st

from core.attacks.gradient import PGD
from core.compute.progress import silent
from core.defenses import chain_spec
from core.storage.runs import Run
from core.studies.audit import SIZES, plan_audit, report
from core.studies.saved_runs import saved_rows
from pages.ui import router
from pages.ui.audit_report import audit_report
from pages.ui.controls import budget_controls, defense_controls, model_control, parameter_control
from pages.ui.data_controls import data_control, further_controls
from pages.ui.runs import is_first_visit, run_actions, run_chooser, start_run, watch
from pages.ui.set_preview import set_preview
from pages.ui.text import errors_shown
from pages.ui.visitor import run_store


def render() -> None:
    is_first = is_first_visit("audit") and all(run.kind != "audit" for run in run_store().all())
    with st.sidebar:
        form(start_anyway=is_first)
    runs = [run for run in run_store().all() if run.kind == "audit"]
    if not runs:
        st.markdown("There are no saved audits. Choose a defense in the sidebar, and run one.")
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        run = run_chooser("audit", runs)
        run_actions(run)
    watch(run, findings)


def form(start_anyway: bool) -> None:
    """A first visit audits the settings as they stand, so that the page is never empty."""
    go = st.button("Run the audit", type="primary", width="stretch")
    problems = st.container()
    size = st.segmented_control(
        "Size",
        list(SIZES),
        default="quick",
        required=True,
        format_func=str.capitalize,
        help="Quick takes about three minutes on two cores, and may leave checks inconclusive. "
        "Thorough takes more images, draws and queries, and can take hours.",
        width="stretch",
        key="size",
        bind="query-params",
    )
    with errors_shown(problems):
        data, classifier = data_control(), model_control()
        shape = classifier.framing.shape
        defense = chain_spec(defense_controls(shape), shape)
        st.markdown("**The attack: PGD**")
        budget = budget_controls(PGD, shape)
        steps = parameter_control("pgd.steps", PGD.parameters(shape)["steps"])
        training, options = further_controls()
        set_preview(data, classifier, options["labels_as"], options["ignore_labels"])
        if go or (start_anyway and data.source == "gallery"):
            attack = PGD.create(shape, steps=steps, **budget).short_spec(shape)
            options |= {"data": data.resolve(), "train_data": training.resolve()}
            study = plan_audit(defense, attack, size, classifier.name, silent, **options)
            start_run(f"{data.title}: {defense}, {size}", study)


def findings(run: Run) -> None:
    audit = report(saved_rows(run_store(), run), run.details["options"]["roles"])
    if audit:
        audit_report(audit, finished=run.status == "done")
    else:
        st.markdown(
            "An audit attacks the defense with no knowledge, with the classifier's weights, and "
            "with the defense itself. Then it checks whether those attacks were strong enough to "
            "believe. The findings appear once the first images have met every attack."
        )


if __name__ == "__main__":
    router.run()
