"""The trainer that every model family shares. Start reading at the top of `training`.

- `config` holds the settings, and `family` says what a kind of model has to provide.
- `data` loads the corpora, and `calibration` learns how far to trust a confidence.
- `loop` runs the epochs. It takes its batches from `schedule`, updates the weights with `step`,
  scores the dev split with `evaluation`, and reports to `logs`.
- `launch` catches the signals that stop a training, and starts the processes of DDP.
- `workspace` is a run's folder while it trains, and `run` reads the folder when it is finished.
"""
