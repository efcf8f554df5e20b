"""Quix Streams with River's adaptive tree, exactly-once. Its model is not checkpointed."""

import json
import sys

from quixstreams import Application

from benchmarks.peers.quix_history import History
from benchmarks.peers.with_river import adaptive_tree


def main(brokers, source, sink, nominal, folder, entities=(), exclude=()):
    app = Application(
        broker_address=brokers,
        consumer_group=sink,
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        commit_interval=1.0,
        state_dir=folder,
        loglevel="WARNING",
    )
    model, history = adaptive_tree(nominal), History(entities)

    def predict_and_learn(event):
        event_id, label = event.pop("id"), event.pop("label")
        shares = model.predict_proba_one(event)
        best = max(shares, key=shares.get, default=None)
        model.learn_one(event, label)
        return {"id": event_id, "prediction": best, "probability": shares.get(best)}

    def with_history(event, state):
        for name in exclude:
            del event[name]
        history.add_features(event, event["label"], state)
        return predict_and_learn(event)

    answer = with_history if entities else predict_and_learn
    events = app.dataframe(app.topic(source))
    events.apply(answer, stateful=bool(entities)).to_topic(app.topic(sink))
    app.run()


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
