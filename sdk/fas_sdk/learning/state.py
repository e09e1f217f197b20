"""One model's view of the stored state, and a change to it that is not yet committed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from fas_sdk.errors import BundleError, InputError
from fas_sdk.learning.adaptation import adapt
from fas_sdk.learning.crops import pack, unpack, unpack_crop
from fas_sdk.learning.examples import Example, Model, Scorer, to_log_odds
from fas_sdk.learning.intake import Entry
from fas_sdk.learning.ledger import LEDGER_ITEM, Fit, Ledger, Record, Update, new_id, read_item
from fas_sdk.learning.memory_store import MemoryStore
from fas_sdk.learning.reports import Outcome
from fas_sdk.learning.training import TrainingSettings
from fas_sdk.modalities import set_name
from fas_sdk.network import to_score
from fas_sdk.vision.crop import FaceCrop

if TYPE_CHECKING:
    from fas_sdk.learning.store import Store


def model_name(scorer: Scorer) -> str:
    return f"{scorer.network.bundle.digest[:16]}-{set_name(scorer.modalities)}"


def fit_after(updates: Sequence[Update], scorer: Scorer) -> Fit | None:
    """The model's state after `updates`, or `None` if it has yet to learn them."""
    if not updates:
        return Fit(None, scorer.factory.threshold)
    return updates[-1].fits.get(model_name(scorer))


def load_model(items: Mapping[str, bytes], fit: Fit, scorer: Scorer) -> Model:
    if fit.weights_item is None:
        return Model(scorer.factory.weights, fit.threshold)
    return Model(np.frombuffer(read_item(items, fit.weights_item), np.float32), fit.threshold)


class Draft:
    """The state, read for changing. Make one inside `store.writing()`; nothing is kept until `commit`."""

    def __init__(self, store: "Store | MemoryStore", scorer: Scorer, settings: TrainingSettings) -> None:
        self.scorer, self.settings = scorer, settings
        self.persistent = store.folder is not None
        self._store, self._name = store, model_name(scorer)
        self._new_items: dict[str, bytes] = {}
        with store.reading() as items:
            self.ledger = Ledger.read(items)

    @property
    def fit(self) -> Fit | None:
        return fit_after(self.ledger.updates, self.scorer)

    def current(self) -> Model | None:
        """The model as the draft stands, or `None` if it is not ready."""
        fit = self.fit
        return self.model(fit) if fit and fit.ready else None

    def model(self, fit: Fit) -> Model:
        if fit.weights_item in self._new_items:
            return load_model(self._new_items, fit, self.scorer)
        with self._store.reading() as items:
            return load_model(items, fit, self.scorer)

    def examples(self, records: Sequence[Record]) -> list[Example]:
        """From the cache, else from the crops. Raises `InputError` if a crop lacks a modality."""
        with self._store.reading() as items:
            return [self._example(items, record) for record in records]

    def add(self, update: Update, model: Model, entries: Sequence[Entry] = ()) -> None:
        for entry in entries:
            update.records.append(entry.record)
            self._new_items[entry.record.crop_item] = entry.crop
            self._cache(entry.record, entry.example.features, entry.example.vetoed)
        fit = self._keep(model, self.fit)
        self.ledger.updates.append(update)
        update.fits[self._name] = fit

    def relearn(self, *, strict: bool) -> None:
        """Learn, as one batch, every update after the last that this model has weights for.

        Live samples are left out if the gate refuses them. If the site's closed attacks still
        cannot be refused, a `strict` relearning leaves the model not ready, and another closes
        those that it can.
        """
        updates = self.ledger.updates
        count = len(updates)
        while (base := fit_after(updates[:count], self.scorer)) is None or not base.ready:
            count -= 1
        if count == len(updates):
            return
        start = self.model(base)
        for update in updates[count:]:
            if update.tightening is not None:
                factory = float(to_log_odds(self.scorer.factory.threshold))
                start = Model(start.weights, to_score(factory + update.tightening))
        try:
            stored = self.examples([record for update in updates[:count] for record in update.records])
            batch = self.examples([record for update in updates[count:] for record in update.records])
        except InputError:
            return self.mark_failed()
        attacks = [example for example in batch if not example.is_live]
        if batch and not self.scorer.anchors:
            raise BundleError(f"the learned state cannot be relearned. {Outcome.NO_ANCHORS.message}")
        tries = [batch, attacks] if len(attacks) < len(batch) else [batch]
        if not strict:
            tries.append([replace(attack, closed=False) for attack in attacks])
        for examples in tries:
            outcome, model = adapt(self.scorer, start, stored, examples, self.settings, must_gain=False)
            if outcome is Outcome.ACCEPTED and model is not None:
                break
        else:
            if strict:
                return self.mark_failed()
            model = start
        updates[-1].fits[self._name] = self._keep(model, base)

    def mark_failed(self) -> None:
        self.ledger.updates[-1].fits[self._name] = Fit(None, 1.0, ready=False)

    def mark_closed(self) -> None:
        """Note which stored attacks are refused now, for a later bundle to match."""
        if model := self.current():
            attacks = [record for record in self.ledger.records if not record.is_live]
            scores = self.scorer.scores(model.weights, self.examples(attacks))
            for record, score in zip(attacks, scores, strict=True):
                record.closed = bool(score < model.threshold)

    def commit(self) -> None:
        self.ledger.prune(self._name)
        self._new_items[LEDGER_ITEM] = self.ledger.to_bytes()
        keep = self.ledger.item_names()
        self._store.commit({name: item for name, item in self._new_items.items() if name in keep}, keep)

    def _keep(self, model: Model, earlier: Fit | None) -> Fit:
        if earlier and np.array_equal(model.weights, self.model(earlier).weights):
            return Fit(earlier.weights_item, model.threshold)
        name = f"weights/{new_id()}"
        self._new_items[name] = model.weights.astype(np.float32).tobytes()
        return Fit(name, model.threshold)

    def _example(self, items: Mapping[str, bytes], record: Record) -> Example:
        name, load_crop = record.features_item(self._name), partial(self._load_crop, record)
        cached = self._new_items.get(name) or items.get(name)
        parts = unpack(cached or self._cache(record, *self.scorer.measure(*load_crop().as_frame())))
        labels = record.is_live, record.attack_type
        return Example(
            parts["features"], *labels, bool(parts["vetoed"]), record.held_out, record.closed, load_crop
        )

    def _load_crop(self, record: Record) -> FaceCrop:
        with self._store.reading() as items:
            return unpack_crop(read_item(items, record.crop_item))

    def _cache(self, record: Record, features: np.ndarray, vetoed: bool) -> bytes:
        packed = pack(np.savez, features=features, vetoed=vetoed)
        self._new_items[record.features_item(self._name)] = packed
        return packed
