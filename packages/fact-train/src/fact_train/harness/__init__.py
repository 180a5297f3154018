"""The trainer that every model family shares.

Start with `training.train`, which shows the order of a training. It uses the other modules:

- `config` holds the settings, and `family` says what a kind of model has to provide.
- `data` loads the corpora, and `calibration` learns how far to trust a confidence.
- `loop` runs the epochs. It takes its batches from `schedule`, updates the weights with `step`
  (or `graph`), and scores the dev split with `evaluation`.
- `launch` lets the loop save its state before it stops, and `logs` feeds the loggers.
- `workspace` is a run's folder while it trains, and `run` reads the folder when it is finished.

Users call `fit.fit`, which starts `train` in this process or, for DDP, through `launch`.
"""
