"""What every model family shares: settings, data, batches, the loop and the run folder."""
