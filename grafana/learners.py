"""What goes on inside each learner. With model keys, in a recently busy model."""

from grafana.panels import COUNT, SHARE, board, lines, series

FLORA = "flora[234]?"


def gauges(kind, names):
    chosen = series("learner_value", type=kind, name=names)
    return {"{{learner}} {{name}}": f"max by (learner, name) ({chosen})"}


def learners():
    rows = {
        "FLORA": [
            lines(
                "Window",
                "Examples remembered; it shrinks when FLORA suspects drift.",
                COUNT,
                gauges(FLORA, "window"),
                span=8,
            ),
            lines(
                "Description sets",
                "Accepted (ADES), negative (NDES) and potential (PDES) descriptions.",
                COUNT,
                gauges(FLORA, "[anp]des"),
                span=8,
            ),
            lines(
                "Contexts and recalls",
                "Stored contexts, and how often one has been brought back.",
                COUNT,
                gauges(FLORA, "contexts|recalls"),
                span=8,
            ),
        ],
        "MRL": [
            lines(
                "Competing windows",
                "Examples in the small and in the large window.",
                COUNT,
                gauges("mrl", "(small|large).*"),
            ),
            lines(
                "Rate of change",
                "How fast MRL finds, and expects, the concept to move.",
                "none",
                gauges("mrl", ".*rate.*"),
            ),
        ],
        "AO-DCS": [
            lines("Pool", "Experts kept, one for each chunk.", COUNT, gauges("aodcs", "pool")),
            lines(
                "Selection shares",
                "How often each expert is chosen; share_0 is the draft and share_1 the newest.",
                SHARE,
                gauges("aodcs", "share_.*"),
                stacked=True,
            ),
        ],
        "auto": [
            lines(
                "Expert weights",
                "How much each expert counts in the prediction; a negative weight corrects others.",
                "none",
                gauges("auto", "weight_.*"),
                span=24,
            )
        ],
    }
    return board("learners", __doc__, rows)
