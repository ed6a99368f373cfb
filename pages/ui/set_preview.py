"""A look at the user's own set, before a run spends time on it."""

import streamlit as st

from core.compute.progress import Progress
from core.data.uploads import as_one_zip
from core.evaluation.overview import Overview, overview
from core.evaluation.plan import Plan
from core.models.classifier import Classifier

from .computation import computed
from .data_controls import Source
from .text import errors_shown, plain, show_html
from .visitor import host

_MOST_NAMED = 4


def set_preview(
    data: Source,
    classifier: Classifier,
    labels_as: str | None,
    ignore_labels: bool,
    for_training: bool = False,
) -> None:
    """Shown under the control that chose the set."""
    if not (data.place and (data.files or data.source)):
        return
    files, server = data.files or [], host()

    def work(progress: Progress) -> Overview:
        progress(0, "Looking at the images")
        if files:
            _, content = as_one_zip([(file.name, file.getvalue()) for file in files])
            images = server.open_upload(content)
        else:
            images = server.open_set(data.source or "")
        if for_training and images.training:
            images = images.training()
        return overview(images, classifier, labels_as, ignore_labels)

    with data.place:
        # A folder can change unseen, so it is read again on request and for each run.
        again = not files and st.button("Look again", type="tertiary", icon=":material/refresh:")
        chosen = [file.file_id for file in files] or data.source
        key = ("overview", str(chosen), classifier.key, labels_as, ignore_labels, for_training)
        with errors_shown(st):
            if again or st.session_state.get("_overview", [None])[0] != key:
                st.session_state["_overview"] = key, computed(key, work, remember=False)
            _show(st.session_state["_overview"][1])


def _show(found: Overview) -> None:
    summary = f"{found.count:,} {'image' if found.count == 1 else 'images'}"
    if classes := len(found.classes):
        named = [f"{count:,} of {name}" for name, count in found.classes.most_common(_MOST_NAMED)]
        summary += f" in {classes:,} {'class' if classes == 1 else 'classes'}: {', '.join(named)}"
        summary += " and others" * (classes > _MOST_NAMED)
    st.caption(plain(f"{summary}."))
    figures = [
        t'<figure><img alt="" src="{url}"><figcaption>{caption}</figcaption></figure>'
        for url, caption in found.examples
    ]
    show_html(t'<div class="set-preview">{figures}</div>')
    for note in found.notes[:_MOST_NAMED]:
        st.caption(plain(note))
    if found.doubt:
        control = Plan.parameters()["labels_as"].title
        where = f" Here that is “{control}”, further down." * ("labels_as" in found.doubt)
        st.warning(plain(found.doubt + where), icon=":material/help:")
